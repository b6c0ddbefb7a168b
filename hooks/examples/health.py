"""A host health check: takes the host out of service while a folder is missing or full, and puts it back afterwards.

qmgr -c 'create hook health event="exechost_startup,exechost_periodic",freq=60,fail_action=offline_vnodes'
qmgr -c 'import hook health application/x-python default health.py'

Its configuration, if any, gives the free space that each folder needs: {"/tmp": "1gb", "/scratch": "100gb"}
"""

import json
import os
import shutil
from typing import Optional

import pbs

needed = {"/tmp": "1gb"}
if pbs.hook_config_filename:
    with open(pbs.hook_config_filename) as file:
        needed = json.load(file)


def fault_of(folder: str, space: pbs.size) -> Optional[str]:
    if not os.path.isdir(folder):
        return f"{folder} is missing"
    if pbs.size(shutil.disk_usage(folder).free) < space:
        return f"{folder} has less than {space} free"
    return None


faults = list(filter(None, (fault_of(folder, pbs.size(space)) for folder, space in needed.items())))
host = pbs.event().vnode_list[pbs.get_local_nodename()]
# Left while the fault lasts, so that the check puts back only a host that it took out itself.
note = os.path.join(pbs.pbs_conf["PBS_HOME"], "unhealthy." + host.name)

if faults:
    host.state = pbs.ND_OFFLINE
    host.comment = "health: " + "; ".join(faults)
    open(note, "w").close()
elif os.path.exists(note):
    host.state = pbs.ND_FREE
    os.remove(note)
