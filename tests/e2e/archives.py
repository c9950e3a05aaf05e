"""Tars and OCI layouts, written entry by entry so that they can hold what no tool would pack."""

import gzip
import hashlib
import io
import json
import tarfile

from host import ARCHITECTURE

OCI = "application/vnd.oci.image"


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(str(name))
    info.size, info.mode = len(data), 0o755
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def directory(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def null_device(name):
    return entry(name, type=tarfile.CHRTYPE, devmajor=1, devminor=3, mode=0o666)


def tar(*entries, compression=""):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def layout(path, *layers, architecture=ARCHITECTURE, **process):
    """Writes one image, named v1, whose layers are those tars."""
    (path / "blobs/sha256").mkdir(parents=True)

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (path / "blobs" / digest(data).replace(":", "/")).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    config = {"os": "linux", "architecture": architecture, "config": process}
    config["rootfs"] = {"type": "layers", "diff_ids": list(map(digest, layers))}
    # buildah caches no step on an image whose history is not complete.
    config["history"] = [{"created": "2000-01-01T00:00:00Z"} for _ in layers]
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", config),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in layers],
    }
    image = blob("manifest.v1+json", manifest)
    image["annotations"] = {"org.opencontainers.image.ref.name": "v1"}
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [image]}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return path
