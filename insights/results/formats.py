"""A run as the JSON that files and `--json` hold, and back, for every format that was ever released."""

from typing import Any, TypeVar, get_args

import msgspec

from insights.results.case import BYTES, FLOP, IMAGES, SERVING, TEST, TOKENS, Optimizer, Phase, Precision, Tier
from insights.results.result import Cause, Result, Run

NEWEST = 2
R = TypeVar("R", bound=Run)

# Format 1 named these fields after images, and a result in that unit still does. By their part of a result:
_IMAGE_KEYS = {
    "": ("Result", {"eager_rate": "eager_images_per_s"}),
    "blocks": ("Block", {"count": "images"}),
    "batch_trials": ("BatchTrial", {"rate": "images_per_s"}),
    "workload": ("Workload", {"flops_per_unit": "flops_per_image"}),
    "scaling": ("Scaling", {"rank_rates": "rank_images_per_s", "single_rate": "single_images_per_s"}),
}
_FIRST_MODES = ("train", "infer")
_KINDS = {
    "unit": (IMAGES, TOKENS, FLOP, BYTES),
    "mode": (*_FIRST_MODES, *SERVING, TEST),
    "tier": get_args(Tier),
    "dtype": get_args(Precision),
    "phase": get_args(Phase),
    "optimizer": get_args(Optimizer),
    "cause": get_args(Cause),
}


def to_document(run: Run) -> dict[str, Any]:
    """It has format 1 if the first release can read it."""
    document = msgspec.to_builtins(run)
    for result in document["results"]:
        if result["unit"] == IMAGES:
            _rename(result, to_images=True)
    modes = {each["mode"] for each in (*document["results"], *document["plan"])}
    is_first = modes <= set(_FIRST_MODES) and all(result.unit == IMAGES for result in run.results)
    return {"format": 1 if is_first else 2, **document}


def from_document(document: dict[str, Any], kind: type[R]) -> R:
    """Raises msgspec.ValidationError."""
    for result in _objects(document.get("results")):
        _rename(result, to_images=False)
        result.setdefault("insights", document.get("insights"))
        if result.get("unit", IMAGES) == IMAGES:
            result.setdefault("rate", result.get("images_per_s"))
            result.setdefault("per_joule", result.get("images_per_joule"))
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError:
        return msgspec.convert(_without_later_kinds(document), kind)


def _objects(part: Any) -> list[dict[str, Any]]:
    """The JSON objects that a part is or lists. Whatever else a damaged file has there is left for validation."""
    return [item for item in (part if isinstance(part, list | tuple) else [part]) if isinstance(item, dict)]


def _rename(result: dict[str, Any], *, to_images: bool) -> None:
    for part, (_, keys) in _IMAGE_KEYS.items():
        names = keys if to_images else {key: field for field, key in keys.items()}
        for item in _objects(result.get(part) if part else result):
            for key in list(item):  # every key moves to the end, so their order holds
                item[names.get(key, key)] = item.pop(key)


def _novelty(item: dict[str, Any]) -> str:
    """What makes a result or a case one of a later release's kinds, or nothing."""
    item = item | next(iter(_objects(item.get("settings"))), {})
    named = (name for name in _KINDS if isinstance(item.get(name), str))
    return ", ".join(f"the {name} {item[name][:40]}" for name in named if item[name] not in _KINDS[name])


def _without_later_kinds(document: dict[str, Any]) -> dict[str, Any]:
    unread = []
    for result in _objects(document.get("results")) if isinstance(document.get("results"), list) else ():
        try:
            msgspec.convert(result, Result)
        except msgspec.ValidationError:
            if novelty := _novelty(result):
                document["results"].remove(result)
                unread.append(f"A result with {novelty} needs a later release. Upgrade Insights to read it.")
    if any(map(_novelty, _objects(document.get("plan")))):
        document["plan"] = []  # results name their case by its place, so a part of a plan would mislead
    return document | {"unread": unread}


def schema() -> dict[str, Any]:
    """The result format as a JSON Schema."""
    found = msgspec.json.schema(Run)
    types = found["$defs"]
    types["Run"]["properties"]["format"] = {"enum": list(range(1, NEWEST + 1))}
    types["Run"]["required"].append("format")
    for name, keys in _IMAGE_KEYS.values():
        for field, key in keys.items():
            types[name]["properties"][key] = types[name]["properties"][field]
            if field in types[name]["required"]:
                types[name]["required"].remove(field)
                types[name]["oneOf"] = [{"required": [field]}, {"required": [key]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}
