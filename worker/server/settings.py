"""How a worker is set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from worker.server.tokens import ensure_token, prepare_data_dir


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    data_dir: Path
    api_token: str = field(default="", repr=False)
    stream_token: str = field(default="", repr=False)
    carrier_variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # As in the environment.
    public_url: str = ""
    max_calls: int = 0  # 0 leaves it to the load.
    record_audio: bool = False
    keep_days: float = 0  # 0 keeps calls for ever.
    from_number: str = ""
    mqtt: str = field(default="", repr=False)
    mqtt_ca: Path | None = None
    webhook_token: str = field(default="", repr=False)
    store: str = field(default="", repr=False)  # SQLite in the data folder, if blank.
    processes: int = 1
    drain_seconds: float = 0

    def with_tokens(self) -> "Settings":
        prepare_data_dir(self.data_dir)
        return replace(
            self,
            api_token=self.api_token.strip() or ensure_token(self.data_dir, "api"),
            stream_token=self.stream_token.strip() or ensure_token(self.data_dir, "stream"),
            webhook_token=self.webhook_token.strip() or ensure_token(self.data_dir, "webhook"),
        )
