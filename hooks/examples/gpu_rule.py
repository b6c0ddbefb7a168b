"""A submission rule: a GPU queue takes only jobs that ask for GPUs, and a job without a walltime gets one.

qmgr -c 'create hook gpu_rule event="queuejob,movejob"'
qmgr -c 'import hook gpu_rule application/x-python default gpu_rule.py'

Its configuration, if any, replaces the settings below: {"queues": ["qgpu"], "walltime": "02:00:00"}
"""

import json

import pbs

settings = {"queues": ["qgpu"], "walltime": "02:00:00"}
if pbs.hook_config_filename:
    with open(pbs.hook_config_filename) as file:
        settings.update(json.load(file))

event = pbs.event()
job = event.job
# "qsub -q a,b" names several queues.
queues = str(job.queue or pbs.server().default_queue).split(",")
ruled = [name for name in queues if name.partition("@")[0] in settings["queues"]]
if not ruled:
    event.accept()

words = str(job.Resource_List["select"]).replace("+", ":").split(":")
gpus = [word.partition("=")[2] for word in words if word.startswith("ngpus=")] + [str(job.Resource_List["ngpus"])]
if not any(count.isdigit() and int(count) > 0 for count in gpus):
    event.reject(f"{ruled[0]} is for GPU jobs; ask for one with -l select=1:ngpus=1, or use another queue")

if event.type == pbs.QUEUEJOB and job.Resource_List["walltime"] is None:
    job.Resource_List["walltime"] = pbs.duration(settings["walltime"])
