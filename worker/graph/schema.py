"""The graph format as users write it. Checks that span fields are in `validation`."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, Json, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticCustomError

from worker.graph import templates

MAX_DIGITS = 64
ENDPOINTING_MS = 500
MIN_REPEAT_SECONDS = 0.1
KEYS = "0123456789*#ABCD"
MODEL_PROVIDERS = {"", "openai", "custom"}
TRANSCRIBERS = {"deepgram", "openai", "custom", "whisper"}
SYNTHESIZERS = {"elevenlabs", "openai", "custom", "piper"}
# Events that the worker raises itself, and that a node therefore does not sit and wait for.
VOICEMAIL, TRANSFER_FAILED, TOOL_FAILED = OWN_EVENTS = "voicemail", "transfer_failed", "tool_failed"

_KEY_EVENT = re.compile(r"dtmf(?:[:_]([0-9*#A-D]{1,64}|invalid|collected))?")

# Marks a field that loads but changes nothing, so that validation can say so.
NO_EFFECT = object()
Ignored = Annotated[Any, NO_EFFECT]
# Marks a field that can hold a credential, and so is left out of recordings.
PRIVATE = object()
Private = Annotated[str, PRIVATE]

Name = Annotated[str, Field(min_length=1, max_length=200)]
# Five thousand characters is about six minutes of speech, and a carrier buffers ten.
Text = Annotated[str, Field(max_length=5000)]
Message = Text | dict[str, Text]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
VariableType = Literal["string", "number", "boolean"]
Operator = Literal["eq", "neq", "gt", "gte", "lt", "lte", "in", "not_in", "contains", "exists", "not_exists"]


def key_event(name: str) -> str | None:
    """What a keypad event's name asks for: keys, "invalid", "collected", or "" for any key."""
    match = _KEY_EVENT.fullmatch(name)
    return (match[1] or "") if match else None


class Model(BaseModel):
    # Unknown keys are kept only so that validation can spot misspelt ones.
    model_config = ConfigDict(
        extra="allow",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Condition(Model):
    variable: Name
    """A variable's name, or a dotted path into one."""
    operator: Operator
    value: Any = None

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if self.value is None and self.operator not in ("exists", "not_exists"):
            raise PydanticCustomError("missing_value", f"Add the value that {self.operator!r} compares with")
        return self


class Expression(Model):
    logic: Literal["and", "or"] = "and"
    conditions: list[Condition] = []


class Parameter(Model):
    type: str = "string"
    description: str = ""
    allowed_values: list[Any] | None = None


class Edge(Model):
    to_node_id: Name
    condition_type: Literal["llm", "expression", "unconditional", "event"] = "llm"
    condition: str = ""
    """On an intent (llm) edge: what the caller means, in words."""
    label: str = ""
    """A caption, shown in the reason for each crossing."""
    expression: Expression | None = None
    event_name: str = ""
    """dtmf:1, dtmf:12, dtmf:*, dtmf (any key), dtmf:invalid, dtmf:collected,
    voicemail, transfer_failed, tool_failed, or an outside event."""
    priority: int | None = None
    """Lowest first, and ties keep file order. 100 on an intent edge, otherwise 0."""
    function_name: str = ""
    function_description: str = ""
    parameters: dict[str, str | Parameter] = {}
    phrases: list[str] = []
    """Replies that take an intent edge with no model request."""
    interrupt: bool = False
    """Whether an outside event cuts the current prompt short."""

    @property
    def rank(self) -> int:
        if self.priority is not None:
            return self.priority
        return 100 if self.condition_type == "llm" else 0

    @property
    def keys(self) -> str | None:
        return key_event(self.event_name) if self.condition_type == "event" else None

    @property
    def caption(self) -> str:
        return self.label or ("" if self.condition_type == "llm" else self.condition)

    @property
    def awaits_event(self) -> bool:
        return self.condition_type == "event" and self.event_name not in OWN_EVENTS

    @property
    def wording(self) -> str:
        return (
            self.function_description or self.condition or ", ".join(self.phrases) or "The caller has replied"
        )

    @property
    def declared(self) -> dict[str, Parameter]:
        return {k: Parameter(type=v) if isinstance(v, str) else v for k, v in self.parameters.items()}

    @property
    def conditions(self) -> list[Condition]:
        return self.expression.conditions if self.expression and self.condition_type == "expression" else []


class CollectDigits(Model):
    variable: Name = Field(pattern=r"^[\w.-]+$")
    """Where the digits go, as text."""
    min_digits: int = Field(1, ge=1, le=MAX_DIGITS)
    max_digits: int = Field(MAX_DIGITS, ge=1, le=MAX_DIGITS)
    terminator: Literal["#", "*", ""] = "#"
    timeout_seconds: float = Field(4, gt=0, le=60)
    """The pause between digits that ends the entry."""
    secret: bool = False
    """Keeps the digits out of speech, logs and results. Expressions can still read them."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min_digits > self.max_digits:
            raise PydanticCustomError("digit_limits", "min_digits is above max_digits. Lower it")
        return self


class RagConfig(Model):
    vector_id: str = ""
    vector_ids: list[str] = []
    similarity_top_k: int = Field(10, ge=1, le=100)
    provider: Annotated[str, NO_EFFECT] = ""
    vector_store: "RagConfig | None" = None
    provider_config: "RagConfig | None" = None

    @property
    def top_k(self) -> int:
        nested = self.vector_store or self.provider_config
        return (
            nested.top_k
            if nested and "similarity_top_k" not in self.model_fields_set
            else self.similarity_top_k
        )

    @property
    def ids(self) -> list[str]:
        """Vector ids, at whichever depth this generation of the format keeps them."""
        nested = [name for part in (self.vector_store, self.provider_config) if part for name in part.ids]
        return [name for name in (self.vector_id, *self.vector_ids, *nested) if name]


class ModelSettings(Model):
    model: str = ""
    provider: str = ""
    temperature: float = 0.1
    max_tokens: int = 100
    reasoning_effort: Effort | None = None


class Node(Model):
    id: Name
    node_type: Literal["llm", "static", "router"] = "llm"
    prompt: str = ""
    description: str = ""
    static_message: Message = ""
    """What a static node says: text, or a map from language to text."""
    audio_file: str = ""
    """A recording that a static node plays in place of its message, relative to the graph's file."""
    fallback_message: Message = ""
    """Spoken when the message lacks a variable, and on an LLM node when no model answers."""
    examples: dict[str, str | list[str]] | list[str] = {}
    edges: list[Edge] = Field([], max_length=5000)
    repeat_after_silence_seconds: Seconds = 0
    wait_for_reply: bool = True
    """If false, the node routes as soon as it has been heard."""
    interruptible: bool = True
    """If false, nothing that the caller does stops the prompt, and keys pressed over it are dropped."""
    collect_digits: CollectDigits | None = None
    function_call: str = ""
    rag_config: RagConfig | None = None
    number_of_words_for_interruption: int | None = Field(None, ge=0)
    llm_config: ModelSettings | None = None
    routing_model: str = ""
    routing_reasoning_effort: Effort | None = None
    completion_check: Ignored = None
    edge_order: Annotated[str, NO_EFFECT] = "tiered"

    @field_validator("repeat_after_silence_seconds")
    @classmethod
    def _lets_time_pass(cls, seconds: float) -> float:
        if 0 < seconds < MIN_REPEAT_SECONDS:  # A node with nothing to say would spin.
            raise PydanticCustomError("too_short", f"Give 0 for no repeats, or at least {MIN_REPEAT_SECONDS}")
        return seconds


class Tool(Model):
    key: str = "custom_task"
    name: str = ""
    description: str = ""
    parameters: dict[str, Any] | Json[dict[str, Any]] = {}
    pre_call_message: Message = ""
    function: "Tool | None" = None
    """In OpenAI's form, the tool itself."""


class ToolParams(Model):
    url: Private = ""
    method: str = "POST"
    param: Annotated[Any, PRIVATE] = None
    headers: Annotated[dict[str, Any] | str, PRIVATE] = {}
    api_token: Private = Field("", repr=False)
    pre_call_message: Message = ""
    pre_call_webhook_url: Private = ""
    pre_call_webhook_param: Annotated[Any, PRIVATE] = None
    scope: Literal["global", "node"] = "global"
    nodes: list[str] = []
    call_transfer_number: str = ""
    """Where a transfer goes. It is usually written inside `param`."""

    # What a recording needs of the templates, which it leaves out.
    uses: SkipJsonSchema[list[str]] = []
    digest: SkipJsonSchema[str] = ""

    @property
    def templates(self) -> list[Any]:
        """Those of the request, and then those of the pre-call webhook."""
        objects = [templates.parsed(each) for each in (self.param, self.headers, self.pre_call_webhook_param)]
        return [self.url, objects[0], objects[1], self.api_token, self.pre_call_webhook_url, objects[2]]

    @model_validator(mode="after")
    def _summarise(self) -> Self:
        with suppress(ValueError, RecursionError):  # Validation names these.
            _, param, *_ = self.templates
            if isinstance(param, dict) and isinstance(number := param.get("call_transfer_number"), str | int):
                self.call_transfer_number = str(number)
            if self.url:
                self.uses = templates.variables(self.templates[:4])
                request = json.dumps([self.method, self.url, param], sort_keys=True)
                self.digest = hashlib.sha256(request.encode()).hexdigest()[:8]
        return self


class ApiTools(Model):
    tools: list[Tool] | Json[list[Tool]] = []
    tools_params: dict[str, ToolParams] = {}

    @property
    def names(self) -> set[str]:
        return {(tool.function or tool).name for tool in self.tools} | self.tools_params.keys()


class Transcriber(Model):
    provider: str = "deepgram"
    model: str = ""
    base_url: Private = ""
    """A server with OpenAI's API."""
    language: str = ""
    endpointing: int = Field(ENDPOINTING_MS, ge=0, le=10_000)
    """The silence that ends a caller's turn, in milliseconds."""
    keywords: str = ""
    stream: Annotated[bool, NO_EFFECT] = True
    encoding: Annotated[str, NO_EFFECT] = "mulaw"
    sampling_rate: Annotated[int, NO_EFFECT] = 8000
    context: Ignored = None

    @property
    def terms(self) -> list[str]:
        return [term.strip() for term in self.keywords.split(",") if term.strip()]

    def spoken_language(self, of_call: str) -> str:
        """The language to listen for, or "" to detect it."""
        if self.language.startswith("multi"):
            return ""
        return of_call if re.fullmatch(r"[a-z]{2,3}(-\w{2,4})?", of_call) else self.language or "en"


class VoiceConfig(Model):
    voice: str = ""
    voice_id: str = ""
    model: str = ""
    base_url: Private = ""
    """A server with OpenAI's API."""
    speed: float | None = Field(None, ge=0.25, le=4)
    temperature: float | None = None
    """ElevenLabs' stability."""
    similarity_boost: float | None = None
    style: float | None = None
    language: Annotated[str, NO_EFFECT] = ""


class Synthesizer(Model):
    provider: Name
    provider_config: VoiceConfig = Field(default_factory=lambda: VoiceConfig.model_validate({}))
    stream: Annotated[bool, NO_EFFECT] = True
    buffer_size: Annotated[int, NO_EFFECT] = 40
    audio_format: Annotated[str, NO_EFFECT] = "pcm"
    caching: Annotated[bool, NO_EFFECT] = True


class TaskConfig(Model):
    call_terminate: Seconds = Field(600, gt=0)
    """The longest that a call may last, in seconds."""
    hangup_after_silence: Seconds = 20
    """Ends a silent call on a node with no timer of its own. 0 turns it off."""
    max_silence_repeats: int = Field(3, ge=0)
    call_hangup_message: Message = ""
    """Spoken when we end a call that has not reached a closing node."""
    dtmf_enabled: Annotated[bool, NO_EFFECT] = True
    number_of_words_for_interruption: int | None = Field(None, ge=0)
    """Speech stops a prompt only if it has more words than this. 0 means that it never does."""
    incremental_delay: Annotated[float, NO_EFFECT] = 0
    interruption_backoff_period: Annotated[float, NO_EFFECT] = 0
    check_if_user_online: Annotated[bool, NO_EFFECT] = False
    trigger_user_online_message_after: Annotated[float | None, NO_EFFECT] = None
    check_user_online_message: Annotated[Message, NO_EFFECT] = ""
    hangup_after_LLMCall: Annotated[bool, NO_EFFECT] = False
    call_cancellation_prompt: Annotated[str, NO_EFFECT] = ""
    welcome_message_delay: Annotated[float, NO_EFFECT] = 0
    voicemail: Annotated[bool, NO_EFFECT] = False
    backchanneling: Annotated[bool, NO_EFFECT] = False
    use_fillers: Annotated[bool, NO_EFFECT] = False
    ambient_noise: Annotated[bool, NO_EFFECT] = False
    discard_pre_welcome_utterance: Annotated[bool, NO_EFFECT] = False
    interruptible_hangup_message: Annotated[bool, NO_EFFECT] = False


class Surroundings(Model):
    """What a wrapper keeps around the graph. A bare graph keeps these beside its nodes."""

    agent_welcome_message: Message = ""
    task_config: TaskConfig = Field(default_factory=lambda: TaskConfig.model_validate({}))
    transcriber: Transcriber | None = None
    synthesizer: Synthesizer | None = None
    api_tools: ApiTools | None = None
    webhook_url: Private = ""
    """Where each call's result is posted."""
    input: Ignored = None
    output: Ignored = None


class Graph(Surroundings, ModelSettings):
    current_node_id: str = ""
    """The node that a call starts on."""
    nodes: list[Node] = Field([], max_length=5000)
    global_edges: list[Edge] = Field([], max_length=100)
    """Edges of every node that waits for the caller, tried after its own."""
    variable_types: dict[str, VariableType] = {}
    context_data: dict[str, Any] = {}
    """Defaults for variables."""
    agent_information: str = ""
    base_url: Private = ""
    routing_model: str = ""
    routing_provider: str = ""
    routing_instructions: str = ""
    routing_max_tokens: int = 250
    routing_reasoning_effort: Effort | None = None
    rag_config: RagConfig | None = None
    family: Ignored = None
    top_p: Ignored = None
    top_k: Ignored = None
    min_p: Ignored = None
    stop: Ignored = None
    frequency_penalty: Ignored = None
    presence_penalty: Ignored = None
    request_json: Ignored = False
    verbosity: Ignored = None
    use_responses_api: Ignored = False
    compact_threshold: Ignored = None
    extra_body: Ignored = None

    @field_validator("context_data")
    @classmethod
    def _lift_recipient_data(cls, data: dict[str, Any]) -> dict[str, Any]:
        nested = data.get("recipient_data")
        return nested | data if isinstance(nested, dict) else data

    @property
    def secrets(self) -> frozenset[str]:
        forms = (node.collect_digits for node in self.nodes)
        return frozenset(form.variable for form in forms if form and form.secret)
