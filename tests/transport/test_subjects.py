import re

from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.schemas.columns import Tier
from stallscope.transport import subjects


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1) | st.text(".*>% 2E", min_size=1))
def test_any_host_is_one_token_of_its_subject(host):
    _, _, tier, token = subjects.subject(Tier.DETAIL, host).split(".")
    assert tier == "detail" and re.fullmatch(r"[\w%-]+", token, re.ASCII)
    assert subjects.host_of_token(token) == host
