import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from app.errors import UnavailableError
from app.store.bucket import Bucket

CALLS = [Bucket.folders, lambda x: x.read("m/1.joblib"), lambda x: x.write("m/1.joblib", b"")]


@pytest.fixture(autouse=True)
def environment(s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("call", CALLS)
def test_a_missing_bucket_is_named_and_is_not_a_missing_file(call):
    with pytest.raises(UnavailableError, match="bucket does not exist"):
        call(Bucket("s3://absent/prefix"))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("InvalidAccessKeyId", "AWS_ACCESS_KEY_ID"),
        ("SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY"),
        ("AccessDenied", "denied"),
    ],
)
def test_wrong_credentials_are_named(monkeypatch, code, words):
    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

        do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Refusal) as store:
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.server_port}")
        for call in CALLS:
            with pytest.raises(UnavailableError, match=words):
                call(Bucket("s3://models"))
        store.shutdown()
