"""A repository on the Hugging Face Hub, as a folder whose files are fetched when opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import huggingface_hub as hub
from huggingface_hub import errors

from tokkit.errors import TokkitError
from tokkit.frozen import Frozen

_WITH_WEIGHTS = (".gguf", ".tqm")
_BLOCK_SIZE = 4 << 20


class HubFolder(Frozen):
    repository: str
    revision: str | None
    prefix: str
    """The folder's path in the repository, with a trailing slash, or `""`."""
    names: Sequence[str]
    offline: bool
    remote: bool = True

    def open(self, name: str) -> BinaryIO:
        path = self.prefix + name
        cached = hub.try_to_load_from_cache(self.repository, path, revision=self.revision)
        has_weights = name.lower().endswith(_WITH_WEIGHTS)
        with _explained(self.repository, self.revision):
            if isinstance(cached, str) and (self.offline or has_weights):
                return Path(cached).open("rb")
            if has_weights:
                # Download only the blocks that are read, which leaves the tensors out.
                remote = hub.HfFileSystem(skip_instance_cache=True).open(
                    f"{self.repository}/{path}", revision=self.revision, block_size=_BLOCK_SIZE
                )
                return cast(BinaryIO, remote)
            return Path(hub.hf_hub_download(self.repository, path, revision=self.revision)).open(
                "rb"
            )

    def label(self, name: str = "") -> str:
        return f"{self.repository}/{self.prefix}{name}".rstrip("/")


def locate_on_hub(hub_id: str, revision: str | None) -> tuple[HubFolder, str | None]:
    """The folder, and the file if one is named, for `owner/repository/path`."""
    parts = hub_id.rstrip("/").split("/")
    repository, path = "/".join(parts[:2]), "/".join(parts[2:])
    try:
        with _explained(repository, revision):
            info = hub.model_info(repository, revision=revision, timeout=10)
        paths, offline = [sibling.rfilename for sibling in info.siblings or ()], False
    except TokkitError:
        paths, offline = _cached_paths(repository, revision), True
        if not any(f"{each}/".startswith(f"{path}/".lstrip("/")) for each in paths):
            raise

    name = parts[-1] if path in paths else None
    prefix = path.removesuffix(name) if name else f"{path}/".lstrip("/")
    names = sorted(each.removeprefix(prefix) for each in paths if each.startswith(prefix))
    if path and not names:
        alike = [each for each in paths if Path(each).suffix == Path(path).suffix] or paths
        raise TokkitError(f"{repository} has no {path!r}. It has {', '.join(alike[:8])}.")
    folder = HubFolder(
        repository=repository, revision=revision, prefix=prefix, names=names, offline=offline
    )
    return folder, name


def _cached_paths(repository: str, revision: str | None) -> list[str]:
    try:
        snapshot = Path(
            hub.snapshot_download(
                repository, revision=revision, local_files_only=True, allow_patterns=[]
            )
        )
    except (OSError, ValueError):
        return []
    return [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]


@contextmanager
def _explained(repository: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise TokkitError(
            f"{repository} is gated. Ask for access at https://huggingface.co/{repository}, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise TokkitError(
            f"the Hub has no repository {repository}. Check the spelling. If it is private, "
            "run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise TokkitError(
            f"{repository} has no revision {revision!r}. Name a branch, a tag or a commit."
        ) from error
    except errors.OfflineModeIsEnabled as error:
        raise TokkitError(
            f"{repository} is not in the cache, and HF_HUB_OFFLINE is set. Unset it to download."
        ) from error
    except errors.HfHubHTTPError as error:
        status = getattr(error.response, "status_code", "an error")
        raise TokkitError(
            f"the Hub answered {status} for {repository}. Check the name and your access, "
            "or try again later."
        ) from error
    except Exception as error:
        # The client's HTTP library, and with it these errors' types, changes between versions.
        raise TokkitError(
            f"{repository} is not in the cache and could not be fetched ({type(error).__name__}: "
            f"{error!s:.200}). Check the network, or pass a local path."
        ) from error
