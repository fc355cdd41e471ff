import pytest

from stallscope.cli.main import run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No broker is named"),
        (["--nats", "nats://me:s3cret@127.0.0.1:1"], "holds a credential"),
        (["--nats", "http://127.0.0.1:1"], "not valid"),
        (["--nats", "nats://me:s3cret"], "not valid"),
        (["--nats", "127.0.0.1:1", "--nats-user", "me"], "go together"),
        (["--nats", "127.0.0.1:1", "--nats-password-file", "s3cret"], "Cannot read"),
        (["--nats", "127.0.0.1:1", "--nats-ca", "/dev/null"], "cannot be used"),
        (["--nats", "127.0.0.1:1", "--nats-key", "key.pem"], "no certificate"),
    ],
)
def test_wrong_broker_options(capsys, arguments, message):
    assert run(["rejected", "list", *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error and "s3cret" not in error
