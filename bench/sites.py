"""Times replays on nodes.

It compares a real site with the same jobs on a pool, and a forecast with a replay of that site. It also measures how
the time grows with the size of a synthetic site.
"""

import csv
import random
import shutil
import sys
from pathlib import Path

from measure import Bench, process, report

CONF = """PriorityType=priority/multifactor
AccountingStorageType=accounting_storage/slurmdbd
PriorityWeightAge=1000
PriorityWeightFairshare=10000
PriorityWeightJobSize=1000
NodeName=c[1-{plain}] CPUs=32 RealMemory=128000
NodeName=g[1-{with_gpus}] CPUs=32 RealMemory=256000 Gres=gpu:4 Weight=10
PartitionName=batch Nodes=c[1-{plain}] Default=YES
PartitionName=gpu Nodes=g[1-{with_gpus}]
"""


def generated(bench: Bench, jobs: int, nodes: int) -> Path:
    """Writes a synthetic site whose jobs arrive in bursts and request 85% of its CPUs."""
    draw, folder = random.Random(1), bench.scratch / f"site-{nodes}"
    folder.mkdir()
    (folder / "slurm.conf").write_text(CONF.format(plain=nodes - nodes // 10, with_gpus=nodes // 10))
    sizes = [(1, 1)] * 8 + [(1, 4)] * 6 + [(1, 8)] * 3 + [(1, 16), (1, 32), (4, 32)]
    with (folder / "sacct.psv").open("w") as file:
        file.write("JobID|User|Account|Partition|Submit|ElapsedRaw|TimelimitRaw|AllocTRES|State\n")
        job, submit = 0, 1_700_000_000.0
        while job < jobs:
            user, limit, has_gpu = draw.randrange(nodes), draw.choice((30, 120, 480, 1440)), draw.random() < 0.1
            width, cpus = (1, 8) if has_gpu else draw.choice(sizes)
            tres = f"cpu={width * cpus},mem={width * cpus * draw.choice((1000, 2000, 4000))}M,node={width}"
            owner = f"u{user}|a{user // 5}|{'gpu' if has_gpu else 'batch'}"
            tres += ",gres/gpu=1" if has_gpu else ""
            work = 0
            for _ in range(min(draw.choice((1, 1, 1, 2, 5, 20)), jobs - job)):
                job, runtime = job + 1, max(1, int(limit * 60 * draw.random() ** 3))
                work += runtime * width * cpus
                file.write(f"{job}|{owner}|{int(submit)}|{runtime}|{limit}|{tres}|COMPLETED\n")
            submit += draw.expovariate(1) * work / (nodes * 32 * 0.85)
    return folder


def backlog(bench: Bench, site: Path, pending: int) -> Path:
    """Writes a snapshot of a real site for a forecast: its replay up to the midpoint, with the next jobs pending."""
    folder, schedule = bench.scratch / "moment", bench.scratch / "schedule.csv"
    folder.mkdir()
    for name in ("slurm.conf", "assoc.txt", "qos.txt"):
        shutil.copyfile(site / name, folder / name)
    bench.ares("replay", site, "--jobs-out", schedule)
    with schedule.open() as replayed, (site / "sacct.psv").open() as dump:
        delays = {job["job_id"]: int(float(job["delay_s"])) for job in csv.DictReader(replayed)}
        jobs = list(csv.DictReader(dump, delimiter="|"))
    now = (int(jobs[0]["Submit"]) + int(jobs[-1]["Submit"])) // 2
    with (folder / "sacct.psv").open("w") as file:
        rows = csv.DictWriter(file, [*jobs[0], "Start", "End"], delimiter="|", lineterminator="\n")
        rows.writeheader()
        for job in jobs:
            start = int(job["Submit"]) + delays[job["JobID"]]
            if (end := start + int(job["ElapsedRaw"])) <= now:
                rows.writerow(job | {"Start": start, "End": end})
            elif start <= now:
                rows.writerow(job | {"Start": start, "End": "Unknown", "ElapsedRaw": now - start, "State": "RUNNING"})
            elif (pending := pending - 1) >= 0:
                waits = {"Start": "Unknown", "End": "Unknown", "ElapsedRaw": 0, "State": "PENDING"}
                rows.writerow(job | waits | {"Submit": min(int(job["Submit"]), now)})
    return folder


def sites(bench: Bench) -> None:
    week = bench.data / "sites" / "ub-week"
    pool = bench.ares("replay", week, "--capacity", 7968, "-p", "fcfs+easy", repeats=9).cpu
    nodes = bench.ares("replay", week, repeats=3).cpu
    report("ub-week, nodes over pool", f"pool {pool * 1e3:.0f} ms, nodes {nodes:.2f} s", nodes / pool)
    forecast = bench.ares("forecast", backlog(bench, week, pending=5000), repeats=3).cpu
    figures = f"replay {nodes:.2f} s, forecast {forecast:.2f} s"
    report("a forecast for 5,000 jobs over that replay", figures, forecast / nodes)
    few, many = (bench.ares("replay", generated(bench, 1000 * size, size)) for size in (100, 1000))
    work = "100k jobs on 100 nodes to 1M on 1,000"
    report(work, f"{few.cpu:.1f} s, then {many.cpu:.1f} s", many.cpu / few.cpu)
    report("1M jobs on 1,000 nodes, GB", f"{many.megabytes:.0f} MB at the peak", many.megabytes / 1024)


def large_site(bench: Bench) -> None:
    """Needs `tools/big-site.py` in the folder of the real data. That script writes a synthetic university cluster."""

    def written(days: int) -> Path:
        folder = bench.scratch / f"university-{days}"
        process(sys.executable, bench.data.parent / "tools" / "big-site.py", folder, "--days", days)
        return folder

    site = written(10)
    reading = bench.ares("inspect", site, repeats=3).cpu
    for command in ("replay", "forecast"):
        cpu = bench.ares(command, site).cpu
        report(f"{command} of 10 days over inspect", f"{reading:.2f} s, then {cpu:.1f} s", cpu / reading)
    replay, whatif = (bench.ares(command, site).cpu for command in ("replay", "whatif"))
    report("whatif over a replay of 10 days", f"{replay:.1f} s, then {whatif:.0f} s", whatif / replay)
    quarter = written(90)
    short, long = (bench.ares("replay", days) for days in (written(9), quarter))
    report("a replay of 9 days to 90", f"{short.cpu:.1f} s, then {long.cpu:.1f} s", long.cpu / short.cpu)
    report("90 days, GB", f"{long.megabytes:.0f} MB at the peak", long.megabytes / 1024)
    tune = bench.ares("tune", quarter, "--learner", "weights", "-o", bench.scratch / "proposed.conf").cpu
    report("tuning weights over a replay of 90 days", f"{long.cpu:.0f} s, then {tune:.0f} s", tune / long.cpu)
