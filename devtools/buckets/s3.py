"""The stand-in's answers in S3's API."""

import dataclasses
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable

from devtools.buckets.exchange import Exchange, s3_error, time_of, xml
from devtools.buckets.store import Reply, Request, Upload


class S3Api(Exchange):
    def _s3(self, request: Request) -> Reply | None:
        path = self.server.root / request.bucket / request.key
        if not (self.server.root / request.bucket).is_dir():
            return s3_error(404, "NoSuchBucket")
        if request.kind == "list":
            return self._s3_list(request)
        if request.kind == "write":
            return self._s3_write(request)
        if request.kind == "delete":
            if "uploadId" in request.query:
                self.server.uploads.pop(request.query["uploadId"], None)
            elif path.is_file():
                path.unlink(missing_ok=True)
            return Reply(204)
        if not request.key:
            return Reply(200)
        if not path.is_file():
            return s3_error(404, "NoSuchKey")
        checksums = self.server.checksums
        if request.kind == "stat":
            info = path.stat()
            headers = self._headers_of(path, info)
            if checksums.has_kms_key:
                headers["x-amz-server-side-encryption"] = "aws:kms"
            if request.query.get("partNumber") == "1" and checksums.part_bytes:
                size = min(checksums.part_bytes, info.st_size)
                return Reply(206, "", {**headers, "Content-Length": str(size)})
            return Reply(200, "", headers)
        etag = request.headers.get("if-match")
        return self._download(request, path, lambda now: etag in (None, checksums.etag(path, now)))

    def _s3_list(self, request: Request) -> Reply:
        query = request.query
        token = bytes.fromhex(query.get("continuation-token", "")).decode()
        after = token or query.get("start-after") or query.get("marker", "")
        keys, last = self._page(request, after, query.get("max-keys"))
        fields: dict[str, object] = {"KeyCount": len(keys), "IsTruncated": str(bool(last)).lower()}
        encode: Callable[[str], str] = str
        if "encoding-type" in query:
            fields["EncodingType"], encode = "url", lambda key: urllib.parse.quote_plus(key, "/")
        if last:
            fields |= {"NextContinuationToken": last.encode().hex(), "NextMarker": encode(last)}
        items = [
            xml(
                "Contents",
                Key=encode(key),
                Size=s.st_size,
                LastModified=time_of(s),
                ETag=self.server.checksums.etag(self.server.root / request.bucket / key, s),
            )
            for key, s in self._stats(request.bucket, keys)
        ]
        items += [xml("CommonPrefixes", Prefix=encode(key)) for key in keys if key.endswith("/")]
        return Reply(200, xml("ListBucketResult", *items, Name=request.bucket, **fields))

    def _s3_write(self, request: Request) -> Reply:
        query, uploads = request.query, self.server.uploads
        only_new = request.headers.get("if-none-match") == "*"
        if "uploadId" not in query:
            metadata = {
                name.removeprefix("x-amz-meta-"): value
                for name, value in request.headers.items()
                if name.startswith("x-amz-meta-")
            }
            upload = Upload(request.key, only_new, metadata)
            if "uploads" in query:
                uploads[name := uuid.uuid4().hex] = upload
                return Reply(200, xml("InitiateMultipartUploadResult", UploadId=name))
            upload.parts[1] = request.body
            return self._finish(request.bucket, upload, lambda _: Reply(200))
        if query["uploadId"] not in uploads:
            return s3_error(404, "NoSuchUpload")
        if "partNumber" in query:
            uploads[query["uploadId"]].parts[int(query["partNumber"])] = request.body
            return Reply(200, "", {"ETag": f'"part-{query["partNumber"]}"'})
        upload = dataclasses.replace(uploads.pop(query["uploadId"]), only_new=only_new)
        done = Reply(200, xml("CompleteMultipartUploadResult", Key=request.key))
        return self._finish(request.bucket, upload, lambda _: done)
