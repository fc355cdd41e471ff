from stallscope.collector.core.events import Flag
from tests.collector.core.script import DISK, MS, NET_RX, TIMER, Script


def by_cpu(result):
    return {
        (row["cpu"], irq["name"]): (irq["count"], irq["total_ns"] / MS)
        for row in result.tables["cpu_windows"]
        for irq in row["irqs"]
    }


def test_a_hard_irq_inside_a_softirq_counts_once_for_the_innermost():
    script = Script()
    script.start(0, 0, 10, "victim")
    script.interrupt(10, 20, 0, NET_RX)
    script.interrupt(12, 15, 0, DISK)
    result = script.account(100)
    assert result.parts("victim") == {"run": 90, "irq": 10}
    assert result.thieves("victim") == {"NET_RX": 7, "irq36": 3}
    spans = {
        row["name"]: (row["duration_ns"] / MS, row["nested_ns"] / MS) for row in result.tables["interrupts"]
    }
    assert spans == {"NET_RX": (10, 3), "irq36": (3, 0)}


def test_softirqs_on_two_idle_cpus_at_once_stay_apart():
    script = Script()
    script.interrupt(10, 30, 0, NET_RX)
    script.interrupt(15, 20, 1, NET_RX)
    assert by_cpu(script.account(100)) == {(0, "NET_RX"): (1, 20), (1, "NET_RX"): (1, 5)}


def test_an_exit_with_no_entry_is_ignored_and_an_entry_with_no_exit_is_a_loss():
    script = Script()
    script.leave(5, 0, DISK)
    script.enter(10, 0, DISK)
    script.interrupt(50, 51, 0, DISK)
    result = script.account(100)
    assert by_cpu(result) == {(0, "irq36"): (1, 1)}
    assert result.losses() == {"unreported": 1}


def test_a_handler_that_declines_a_shared_line_takes_time_but_is_not_counted():
    script = Script()
    script.interrupt(10, 11, 0, DISK, handled=False)
    script.interrupt(11, 15, 0, DISK)
    result = script.account(100)
    assert by_cpu(result) == {(0, "irq36"): (1, 5)}
    assert result.tables["cpu_windows"][0]["irqs"][0]["min_ns"] == 4 * MS


def test_softirqs_in_ksoftirqd_are_its_run_but_not_in_a_process_that_took_its_name():
    script = Script()
    script.start(0, 0, 14, "ksoftirqd/0", flags=Flag.NEW | Flag.KERNEL, birth=1)
    script.start(0, 1, 99, "ksoftirqd/1", birth=2)
    for cpu in (0, 1):
        script.interrupt(10, 40, cpu, NET_RX)
        script.interrupt(20, 21, cpu, TIMER)
    script.thread(10, "victim")
    script.wake(0, 0, 10)
    result = script.account(100)
    assert result.parts("ksoftirqd/0") == {"run": 99, "irq": 1}
    assert result.parts("ksoftirqd/1") == {"run": 70, "irq": 30}
    assert result.thieves("victim") == {"ksoftirqd/0": 99, "local_timer": 1}


def test_an_interrupt_across_a_windows_edge_is_cut_but_measured_whole():
    script = Script()
    script.interrupt(990, 1020, 0, DISK)
    stats = [irq for row in script.account(2000).tables["cpu_windows"] for irq in row["irqs"]]
    assert [(irq["count"], irq["total_ns"] / MS, irq["max_ns"] / MS) for irq in stats] == [
        (0, 10, 0),
        (1, 20, 30),
    ]
    assert stats[1]["sum_squares"] == (30 * MS) ** 2


def test_without_the_probe_interrupt_time_is_null():
    script = Script()
    script.start(0, 0, 10, "victim")
    result = script.account(100, probes=("sched",))
    assert result.rows("victim")[0]["irq_ns"] is None
    assert result.tables["cpu_windows"][0]["irq_ns"] is None
