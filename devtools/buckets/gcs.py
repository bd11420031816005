"""The stand-in's answers in GCS's JSON API, and as Google's metadata server."""

import json
import os
import ssl
import uuid
from pathlib import Path

from devtools.buckets.exchange import Exchange, time_of
from devtools.buckets.store import Reply, Request, Upload


class GcsApi(Exchange):
    def _token(self, request: Request) -> Reply | None:
        token = {"access_token": self.server.token, "expires_in": 3600, "token_type": "Bearer"}
        return Reply(200, json.dumps({**token, "email": "test@example.com", "scopes": ["all"]}))

    def _describe(self, bucket: str, key: str, info: os.stat_result) -> dict[str, object]:
        numbers = {"size": str(info.st_size), "generation": str(info.st_mtime_ns)}
        path = self.server.root / bucket / key
        metadata = self.server.metadata.get(path, {})
        names = {"bucket": bucket, "name": key, "crc32c": self.server.checksums.crc32c(path, info)}
        return {**names, **numbers, "timeCreated": time_of(info), "metadata": metadata}

    def _gcs(self, request: Request) -> Reply | None:
        bucket, query, token = request.bucket, request.query, self.server.token
        path = self.server.root / bucket / request.key
        if request.headers.get("authorization") != (token and f"Bearer {token}"):
            return Reply(401, json.dumps({"error": {"message": "Invalid Credentials"}}))
        if not (self.server.root / bucket).is_dir():
            return Reply(404)
        if request.kind == "list":
            after = bytes.fromhex(query.get("pageToken", "")).decode()
            if start := query.get("startOffset"):
                # This comes just before `start`, which is itself listed.
                after = after or start[:-1] + chr(ord(start[-1]) - 1) + chr(0x10FFFF)
            keys, last = self._page(request, after, query.get("maxResults"))
            page = {
                "items": [self._describe(bucket, *each) for each in self._stats(bucket, keys)],
                "prefixes": [key for key in keys if key.endswith("/")],
                "nextPageToken": last.encode().hex(),
            }
            return Reply(200, json.dumps({name: value for name, value in page.items() if value}))
        if "uploadType" in query:
            return self._gcs_write(request)
        if not path.is_file():
            return Reply(404)
        if request.kind == "delete":
            path.unlink(missing_ok=True)
            return Reply(204)
        if request.kind == "stat":
            return Reply(200, json.dumps(self._describe(bucket, request.key, path.stat())))
        generation = query.get("ifGenerationMatch") or query.get("generation")
        return self._download(request, path, lambda now: generation in (None, str(now.st_mtime_ns)))

    def _gcs_write(self, request: Request) -> Reply:
        bucket, query, body = request.bucket, request.query, request.body

        def describe(path: Path) -> Reply:
            return Reply(200, json.dumps(self._describe(bucket, upload.key, path.stat())))

        if "upload_id" not in query:
            content = None
            if query["uploadType"] == "multipart":
                boundary = request.headers["content-type"].partition("boundary=")[2]
                parts = (b"\r\n" + body).split(f"\r\n--{boundary}".encode())[1:3]
                body, content = (part.partition(b"\r\n\r\n")[2] for part in parts)
            resource = json.loads(body or "{}")
            only_new = query.get("ifGenerationMatch") == "0"
            key = query.get("name") or resource["name"]
            upload = Upload(key, only_new, resource.get("metadata", {}))
            if content is not None:
                upload.parts[0] = content
                return self._finish(bucket, upload, describe)
            self.server.uploads[name := uuid.uuid4().hex] = upload
            scheme = "https" if isinstance(self.connection, ssl.SSLSocket) else "http"
            session = f"/upload/storage/v1/b/{bucket}/o?uploadType=resumable&upload_id={name}"
            return Reply(200, "", {"Location": f"{scheme}://{request.headers['host']}{session}"})
        upload = self.server.uploads[query["upload_id"]]
        if request.method == "DELETE":
            del self.server.uploads[query["upload_id"]]
            return Reply(204)
        if upload.outcome:
            return upload.outcome
        span, _, total = request.headers["content-range"].removeprefix("bytes ").partition("/")
        held = sum(map(len, upload.parts.values()))
        if body:
            # Bytes that are held already are passed over.
            upload.parts[held] = body[held - int(span.partition("-")[0]) :]
            held += len(upload.parts[held])
        if total == str(held):
            return self._finish(bucket, upload, describe)
        return Reply(308, "", {"Range": f"bytes=0-{held - 1}"} if held else {})
