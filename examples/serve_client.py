"""A toy scheduler that starts `ares serve` and follows its decisions for three synthetic jobs.

Run it as `python3 examples/serve_client.py [POLICY]`, with `ares` on the PATH.
"""

import json
import subprocess
import sys
from typing import Any

ROUND_S = 360
# Each job's submission time and run time in seconds, and the fields that are sent to the service, by job id.
JOBS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "report": (0, 1440, {"tokens": 80, "x": 2, "may_be_yielded": True}),
    "cleanup": (0, 360, {"tokens": 30, "x": 2}),
    "alert": (360, 360, {"tokens": 50, "x": 0, "may_yield_others": True}),
}

policy = sys.argv[1] if len(sys.argv) > 1 else "priority"
command = ["ares", "serve", policy, "--capacity", "100"]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:

    def send(time_s: int, **message: object) -> dict[str, Any]:
        """Writes one line, and reads the one line that answers it."""
        assert service.stdin and service.stdout
        print(json.dumps({"time_s": time_s, **message}), file=service.stdin, flush=True)
        reply: dict[str, Any] = json.loads(service.stdout.readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        if "event" in message:
            print(f"{time_s // 60:3} min  {message['event']} {message['id']}")
        return reply

    left = {job: run_s for job, (_, run_s, _) in JOBS.items()}
    ends: dict[str, int] = {}
    now = 0
    while left:
        # In each round, report what has happened, ask for a decision, and then report the actions taken.
        for job in [job for job, end in ends.items() if end == now]:
            del ends[job], left[job]
            send(now, event="finish", id=job)
        for job, (submit_s, _, fields) in JOBS.items():
            if submit_s == now:
                send(now, event="submit", id=job, **fields)
        advice = send(now, ask="decide")
        for job in advice["yield"]:
            left[job] = ends.pop(job) - now
            send(now, event="yield", id=job)
        for job in advice["start"]:
            ends[job] = now + left[job]
            send(now, event="start", id=job)
        now += ROUND_S
