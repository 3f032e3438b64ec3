"""Submits a job from Python, watches it, and prints its result and then its records, as a line of JSON each.

    pip install grpcio grpcio-tools
    python python-client.py k-means '{"k": 3}' iris.csv
    python python-client.py job.bundle.mjs '{}'          # made by `lockstep bundle job.ts`

It reads LOCKSTEP_ADDRESS and LOCKSTEP_TOKEN. With a team's token, the job is that team's. For TLS, use
grpc.secure_channel.
"""

import os
import sys
import uuid
from pathlib import Path

import grpc

sys.path.append(str(Path(__file__).resolve().parent.parent / "proto"))
model = grpc.protos("lockstep/v1/job.proto")
api, services = grpc.protos_and_services("lockstep/v1/job_service.proto")

channel = grpc.insecure_channel(os.environ["LOCKSTEP_ADDRESS"], [("grpc.enable_http_proxy", 0)])
jobs = services.JobServiceStub(channel)
token = [("authorization", f"Bearer {os.environ['LOCKSTEP_TOKEN']}")]


def upload(path):
    with open(path, "rb") as file:
        chunks = (api.UploadRequest(chunk=chunk) for chunk in iter(lambda: file.read(2**20), b""))
        return jobs.Upload(chunks, metadata=token).id


code, params, *inputs = sys.argv[1:]
spec = model.JobSpec(
    **({"bundle": upload(code)} if os.path.isfile(code) else {"builtin": code}),
    params_json=params,
    inputs=[f"upload://{upload(path)}/{Path(path).name}" for path in inputs],
)
# With a request id, the call can be repeated after a lost answer and still makes one job.
job = jobs.SubmitJob(api.SubmitJobRequest(spec=spec, request_id=str(uuid.uuid4())), metadata=token).job
print(f"Submitted {job.job_id} as {job.team or 'the operator'}.", file=sys.stderr)

for update in jobs.WatchJob(api.WatchJobRequest(job_id=job.job_id), metadata=token):
    job = update.job
    print(model.JobState.Name(job.state), job.progress.supersteps, job.reason, file=sys.stderr)

if job.state != model.JOB_STATE_SUCCEEDED:
    sys.exit(job.error or "The job was cancelled.")
pieces = jobs.GetResult(api.GetResultRequest(job_id=job.job_id), metadata=token)
print(b"".join(piece.chunk for piece in pieces).decode())
# A stream that breaks is resumed by passing the `cursor` of its last batch.
for batch in jobs.GetRecords(api.GetRecordsRequest(job_id=job.job_id), metadata=token):
    print(batch.json_lines.decode(), end="")
