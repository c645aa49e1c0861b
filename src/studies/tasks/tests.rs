//! Tests the task policies on small workloads with known answers, and on random workloads.

use proptest::prelude::*;

use super::{TaskCluster, TaskPolicy, TaskRun, TaskSet};
use crate::edges::hadoop::read_queues;
use crate::edges::table::{Source, Table, TableSettings};
use crate::testing::seeded;

fn read(text: &str) -> crate::Result<TaskSet> {
    Ok(TaskSet::read(&Table::open(
        &Source::from_bytes("tasks", text),
        &TableSettings::default(),
    )?)?
    .0)
}

/// Builds a cluster with one slot per node and no overhead, in which a remote read doubles the
/// work.
fn cluster(slots: u32, queues: &str) -> TaskCluster {
    let queues = (!queues.is_empty()).then(|| {
        read_queues(&Source::from_bytes("queues", format!("queue = [{queues}]")))
            .unwrap()
            .0
    });
    TaskCluster {
        slots,
        slots_per_node: 1,
        overhead: 0.0,
        remote_penalty: 1.0,
        locality_wait: 40,
        nodes_per_job: 2,
        queues,
    }
}

/// How many tasks of each job start at time 0.
fn first_wave(set: &TaskSet, run: &TaskRun) -> Vec<usize> {
    set.jobs
        .iter()
        .map(|job| {
            job.tasks
                .iter()
                .filter(|&&task| run.placements[task as usize].start == 0.0)
                .count()
        })
        .collect()
}

#[test]
fn each_simple_policy_divides_the_slots_its_own_way() {
    let set = read(&format!(
        "job,work,priority\n{}b,10,1\n",
        "a,10,2\n".repeat(4)
    ))
    .unwrap();
    let finishes = |policy: TaskPolicy| policy.run(&set, &cluster(3, "")).unwrap().finishes;
    assert_eq!(finishes(TaskPolicy::Priority), [30.0, 10.0]);
    assert_eq!(
        finishes(TaskPolicy::Shared),
        [20.0, 10.0],
        "the earlier job gets the remainder"
    );
    assert_eq!(finishes(TaskPolicy::Fifo), [20.0, 20.0]);
    assert_eq!(finishes(TaskPolicy::OnDemand), [20.0, 10.0]);
}

#[test]
fn fifo_minds_where_data_is_and_on_demand_does_not() {
    let set = read("job,work,nodes\na,10,n2\na,10,n1\n").unwrap();
    let outcome = |policy: TaskPolicy| {
        policy
            .run(&set, &cluster(2, ""))
            .map(|run| (run.makespan, run.local_share))
            .unwrap()
    };
    assert_eq!(
        (outcome(TaskPolicy::Fifo), outcome(TaskPolicy::OnDemand)),
        ((10.0, Some(1.0)), (20.0, Some(0.0)))
    );
}

#[test]
fn capacity_first_picks_the_queue_with_the_lowest_use_of_its_share() {
    let set = read(&format!(
        "job,work,queue\n{}",
        "a,10,big\nb,10,small\n".repeat(20)
    ))
    .unwrap();
    let run = TaskPolicy::Capacity
        .run(
            &set,
            &cluster(10, "{name='big', capacity=70}, {name='small', capacity=30}"),
        )
        .unwrap();
    assert_eq!(first_wave(&set, &run), [7, 3]);
}

#[test]
fn capacity_then_picks_a_job_by_priority_within_the_user_limit() {
    let set = read(&format!(
        "job,work,priority,user\n{}",
        "d,10,4,dee\nc,10,3,cy\nb,10,2,bo\na,10,1,al\n".repeat(200)
    ))
    .unwrap();
    let wave = |percent| {
        first_wave(
            &set,
            &TaskPolicy::Capacity
                .run(
                    &set,
                    &cluster(
                        100,
                        &format!(
                            "{{name='default', capacity=100, \
                             minimum-user-limit-percent={percent}}}"
                        ),
                    ),
                )
                .unwrap(),
        )
    };
    assert_eq!(wave(100), [0, 0, 0, 100]);
    assert_eq!(
        wave(33),
        [0, 32, 34, 34],
        "a user is refused only once above 33, and the fourth waits"
    );
}

#[test]
fn capacity_last_waits_a_bounded_number_of_offers_for_a_local_slot() {
    let set = read("job,work,nodes\nfar,10,n4\nlate,1,n1 n2 n3\n").unwrap();
    let placed = |locality_wait| {
        TaskPolicy::Capacity
            .run(
                &set,
                &TaskCluster {
                    locality_wait,
                    ..cluster(4, "")
                },
            )
            .unwrap()
            .placements[0]
    };
    assert_eq!(
        [0, 2, 40].map(|wait| (placed(wait).slot, placed(wait).is_remote)),
        [(0, true), (2, true), (3, false)]
    );
}

#[test]
fn bad_tasks_get_a_clear_error() {
    assert!(
        read("job,work\na,-1\n")
            .unwrap_err()
            .to_string()
            .contains("line 2, column `work`: expected work from 0")
    );
    assert!(
        read("job,work,user\na,1,x\na,1,y\n")
            .unwrap_err()
            .to_string()
            .contains("line 3, column `user`")
    );
    let error = TaskPolicy::Capacity
        .run(
            &read("job,work,queue\na,1,gpu\n").unwrap(),
            &cluster(2, "{name='cpu', capacity=100}"),
        )
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "unknown queue `gpu`; the queues that take work are: root.cpu"
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_task_runs_once_after_its_job_arrives_and_alone_in_its_slot(tasks in prop::collection::vec((0..4u32, 0..20u32, 0..7u32), 1..60), slots in 4..9u32, slots_per_node in 1..4u32) {
        let row = |&(job, work, node): &(u32, u32, u32)| format!("j{job},{work},{},q{},u{},{}\n", job * 7, job % 2, job % 3, if node == 0 { String::new() } else { format!("n{node}") });
        let set = read(&format!("job,work,submit,queue,user,nodes\n{}", tasks.iter().map(row).collect::<String>())).unwrap();
        let queues = "{name='q0', capacity=50, maximum-capacity=60, minimum-user-limit-percent=33}, {name='q1', capacity=50}";
        for policy in <TaskPolicy as crate::core::keyword::Keyword>::WORDS.iter().map(|word| word.value) {
            let mut placements = policy.run(&set, &TaskCluster { slots_per_node, overhead: 1.0, ..cluster(slots, queues) }).unwrap().placements;
            for (placed, task) in placements.iter().zip(&set.tasks) {
                prop_assert!(placed.slot < slots && placed.start >= set.jobs[task.job as usize].submit);
                prop_assert_eq!(placed.end - placed.start, 1.0 + task.work * if placed.is_remote { 2.0 } else { 1.0 }, "{:?}", policy);
            }
            placements.sort_by_key(|placed| (placed.slot, placed.start as u64));
            prop_assert!(placements.is_sorted_by(|a, b| a.slot < b.slot || a.end <= b.start), "{:?}", policy);
        }
    }
}
