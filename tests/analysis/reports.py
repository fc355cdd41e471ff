from stallscope.analysis import load_report


def answer(name, store, selection, **options):
    """What a report's JSON holds."""
    report = load_report(name)
    return report.run(store, report.request(selection, **options)).data()
