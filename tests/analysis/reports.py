from concurrent.futures import ThreadPoolExecutor

from stallscope.analysis import load_report


def answer(name, store, selection, **options):
    """What a report's JSON holds."""
    report = load_report(name)
    return report.run(store, report.request(selection, **options)).data()


def side_by_side(ask, questions):
    """Each one's answer, by the same keys. A report on a small store keeps only one CPU busy."""
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(questions, pool.map(ask, questions.values()), strict=True))
