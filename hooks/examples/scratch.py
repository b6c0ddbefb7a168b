"""Per-job scratch: a private folder on each of the job's hosts, named by $SCRATCH and removed at the end.

qmgr -c 'create hook scratch event="execjob_begin,execjob_end",fail_action=offline_vnodes'
qmgr -c 'import hook scratch application/x-python default scratch.py'

Its configuration, if any, names the folder that holds them, which only root may write in: {"root": "/scratch"}
"""

import json
import os
import shutil

import pbs

root = "/scratch"
if pbs.hook_config_filename:
    with open(pbs.hook_config_filename) as file:
        root = json.load(file)["root"]

event = pbs.event()
job = event.job
folder = os.path.join(root, job.id)

# At the beginning too, in case the host crashed during an earlier run. rmtree follows no symbolic link.
if os.path.lexists(folder):
    shutil.rmtree(folder)

if event.type == pbs.EXECJOB_BEGIN:
    os.mkdir(folder, 0o700)
    shutil.chown(folder, job.euser, job.egroup)
    job.Variable_List["SCRATCH"] = folder
