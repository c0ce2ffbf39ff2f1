"""A repository on the Hugging Face Hub, as a folder whose files are fetched when opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import huggingface_hub as hub
from huggingface_hub import errors

from tokkit.errors import TokkitError
from tokkit.loading.places import Folder

_WITH_WEIGHTS = (".gguf", ".tqm")
_BLOCK_SIZE = 4 << 20


class HubFolder:
    remote = True

    def __init__(self, repository: str, revision: str | None, prefix: str, paths: list[str]):
        self._repository = repository
        self._revision = revision
        self._prefix = prefix
        self.names = sorted(path.removeprefix(prefix) for path in paths if path.startswith(prefix))

    def open(self, name: str) -> BinaryIO:
        path = self._prefix + name
        with _explained(self._repository, self._revision):
            if not name.lower().endswith(_WITH_WEIGHTS):
                local = hub.hf_hub_download(self._repository, path, revision=self._revision)
                return Path(local).open("rb")
            cached = hub.try_to_load_from_cache(self._repository, path, revision=self._revision)
            if isinstance(cached, str):
                return Path(cached).open("rb")
            # Only the blocks that the reader asks for are fetched, and so no tensors.
            remote = hub.HfFileSystem(skip_instance_cache=True).open(
                f"{self._repository}/{path}", revision=self._revision, block_size=_BLOCK_SIZE
            )
            return cast(BinaryIO, remote)

    def label(self, name: str = "") -> str:
        return f"{self._repository}/{self._prefix}{name}".rstrip("/")


def locate_on_hub(hub_id: str, revision: str | None) -> tuple[Folder, str | None]:
    """The folder, and the file if one is named, for `owner/repository/path`."""
    parts = hub_id.rstrip("/").split("/")
    repository, path = "/".join(parts[:2]), "/".join(parts[2:])
    paths = _list(repository, revision)
    if path in paths:
        name = parts[-1]
        return HubFolder(repository, revision, path.removesuffix(name), paths), name
    folder = HubFolder(repository, revision, f"{path}/" if path else "", paths)
    if not folder.names:
        alike = [each for each in paths if Path(each).suffix == Path(path).suffix] or paths
        raise TokkitError(f"{repository} has no {path!r}. It has {', '.join(alike[:8])}.")
    return folder, None


def _list(repository: str, revision: str | None) -> list[str]:
    """The repository's files, or those in the cache when the Hub does not tell."""
    try:
        with _explained(repository, revision):
            info = hub.model_info(repository, revision=revision, timeout=10)
            return [sibling.rfilename for sibling in info.siblings or ()]
    except TokkitError:
        if paths := _list_cached(repository, revision):
            return paths
        raise


def _list_cached(repository: str, revision: str | None) -> list[str]:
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
