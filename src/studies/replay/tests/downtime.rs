//! Tests which part of a delay counts as downtime, on small sites.

use super::sites::TestSite;

/// The longest delay in minutes, with and without downtime.
fn longest(site: &TestSite) -> (f64, Option<f64>) {
    let runs = site.load("", &["fcfs+easy"]).unwrap().run().unwrap();
    let metrics = &runs[0].metrics;
    (
        metrics.delay_min.unwrap().max,
        metrics.longest_delay_excluding_downtime_min,
    )
}

fn with_outages(site: TestSite, outages: &str) -> TestSite {
    let headers = "NodeName|TimeStart|TimeEnd|State|Reason";
    site.with("events.txt", &format!("{headers}; {outages}"))
}

fn with_reservations(site: TestSite, reservations: &str) -> TestSite {
    let headers = "Name|TimeStart|TimeEnd|NodeName|Flags";
    site.with("reservations.txt", &format!("{headers}; {reservations}"))
}

#[test]
fn an_outage_is_downtime_only_for_the_jobs_that_need_the_missing_nodes() {
    let two_nodes = |jobs: &str| TestSite::of_nodes(2, "").jobs(jobs);
    let (wide, narrow) = ("A 0 2x4 10; B 60 2x4 10", "A 0 2x4 10; B 60 1x4 10");
    assert_eq!(longest(&two_nodes(wide)), (9.0, None));
    let outage = "n2|@300|@3000|DRAIN|fan";
    assert_eq!(
        longest(&with_outages(two_nodes(wide), outage)),
        (49.0, Some(4.0))
    );
    assert_eq!(
        longest(&with_outages(two_nodes(narrow), outage)),
        (9.0, Some(9.0))
    );
}

#[test]
fn overlapping_outages_count_once() {
    let site = TestSite::of_nodes(2, "").jobs("A 0 2x4 10; B 60 2x4 10");
    let outages = "n1|@300|@1800|DRAIN|fan; n2|@900|@2400|DRAIN|disk; n2|@1200|@3000|DOWN|disk";
    assert_eq!(longest(&with_outages(site, outages)), (49.0, Some(4.0)));
}

#[test]
fn a_reservation_also_closes_the_time_in_which_a_job_would_reach_into_it() {
    // B could start until 5 minutes before the maintenance, but A still runs then.
    let site = TestSite::of_nodes(1, "").jobs("A 0 1x4 18; B 60 1x4 5");
    let site = with_reservations(site, "m|@1200|@3000|n1|MAINT");
    assert_eq!(longest(&site), (49.0, Some(14.0)));
}

#[test]
fn a_job_in_a_reservation_has_downtime_only_while_that_reservation_is_closed() {
    let site = TestSite::of_nodes(2, "").jobs("A 0 1x4 1 Reservation=class; B 0 1x4 2; C 0 2x4 1");
    let site = with_reservations(site, "class|@3000|@3600|n2|");
    assert_eq!(longest(&site), (50.0, Some(2.0)));
    let site =
        TestSite::of_nodes(1, "").jobs("A 0 1x4 7 Reservation=class; B 0 1x4 1 Reservation=class");
    let site = with_reservations(site, "class|@3000|@3600|n1|");
    assert_eq!(longest(&site), (57.0, Some(7.0)));
}
