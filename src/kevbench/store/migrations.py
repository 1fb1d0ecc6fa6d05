"""Brings the records of older result stores up to the current format."""

from typing import Any

from kevbench.specs.imports import migrate_import_path


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of an entry of any format as that of a `StoredEntry`."""
    return entry if "facts" in entry else _entry_from_format_1(entry)


def _entry_from_format_1(entry: dict[str, Any]) -> dict[str, Any]:
    facts = entry["task"] | {
        "scorer": migrate_import_path(entry["task"]["scorer"]),
        "controls": [entry["method"]] if entry["is_control"] else [],
    }
    spec = {"estimator": entry["estimator"]}
    if entry["count_given"]:
        spec["cluster_count_parameter"] = "n_clusters"
    # Format 1 kept the changed settings only as text.
    text = f",{entry['settings_text']},"
    changed = sorted(name for name, value in entry["settings"].items() if f",{name}={value}," in text)
    return entry | {
        "task": facts["name"],
        "facts": facts,
        "spec": entry.get("spec") or spec,
        "changed_settings": changed,
    }
