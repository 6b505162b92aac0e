"""Drawing a Vega-Lite chart as a PNG, in a capped process and from the given rows alone."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from core.errors import Refused

MAX_SIDE_PIXELS = 4_000
QUOTED_CHARACTERS = 500
WIDTH, SCALE = 560, 2

_NO_ADDRESSES = "A chart fetches nothing: it has no `url` and no image. Give its data as `rows`."
_COMPOSED = {"facet", "repeat", "concat", "hconcat", "vconcat"}
_COUNTS = ("count", "distinct", "valid", "missing")
_FITTING = {
    "quantitative": re.compile(r"-?\d*\.?\d+([eE][-+]?\d+)?"),
    "temporal": re.compile(r"\d{4}(-\d\d(-\d\d([T ].+)?)?)?"),
}
_LOOK = {
    "view": {"stroke": None},
    "mark": {"color": "#4c78a8"},
    "title": {"fontSize": 16, "anchor": "start", "offset": 12},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "gridColor": "#eeeeee"},
    "legend": {"labelFontSize": 12, "titleFontSize": 12},
    "padding": 16,
}


def draw_chart(spec: dict[str, Any], rows: list[dict[str, Any]] | None, picture: Path) -> None:
    """Write the PNG to `picture`. Without `rows`, the spec must hold its own values."""
    # Dates are read and shown in one zone, so none moves to the day before.
    os.environ["TZ"] = "UTC"
    import vl_convert  # here, so that only the capped process loads it

    if any("url" in each for each in _objects(spec)):
        raise Refused(_NO_ADDRESSES)
    if rows is not None:
        if isinstance(spec.get("encoding"), dict) and "transform" not in spec:
            _type_measure(spec["encoding"], rows)
        _check_fields(spec, rows)
        spec = spec | {"data": {"values": rows}}
    elif not any(each.get("data") for each in _objects(spec)):
        raise Refused("Give the chart's data as `rows`.")
    encoding = spec.get("encoding")
    is_composed = _COMPOSED & spec.keys() or (
        isinstance(encoding, dict) and {"row", "column", "facet"} & encoding.keys()
    )
    spec = ({} if is_composed else {"width": WIDTH, "height": 320}) | spec
    spec.pop("$schema", None)
    look = _LOOK | {"axisXDiscrete": {"labelAngle": 0 if _has_few_labels(spec, rows) else -45}}
    try:
        svg = vl_convert.vegalite_to_svg(spec, config=look, allowed_base_urls=[])
    except ValueError as error:
        reason = re.sub(r"\n\s+at .*", "", str(error))[:QUOTED_CHARACTERS]
        raise Refused(f"The spec is not valid Vega-Lite. {reason}") from None
    # The step from SVG to PNG would read an image's file or address.
    if re.search(r"<(\w+:)?(image|feImage|use)\b", svg):
        raise Refused(_NO_ADDRESSES)
    _check_drawing(svg)
    picture.write_bytes(_with_density(vl_convert.svg_to_png(svg, scale=SCALE)))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Each object of a spec, bar those of its data."""
    if isinstance(value, dict):
        yield value
        value = [each for key, each in value.items() if key not in ("values", "datasets")]
    for each in value if isinstance(value, list) else ():
        yield from _objects(each)


def _check_fields(spec: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    """Vega-Lite draws an empty chart for a field that is not there."""
    if not rows:
        raise Refused("There are no rows to draw.")
    names = dict.fromkeys(name for row in rows for name in row)
    parts = list(_objects(spec))
    is_derived = any("transform" in each for each in parts) or any("data" in x for x in parts[1:])
    for each in parts:
        if not isinstance(field := each.get("field"), str):
            continue
        if field in names:
            if not is_derived:
                _check_values(each, [row.get(field) for row in rows])
            # In a field, these characters would lead into an object.
            each["field"] = re.sub(r"([.\[\]'\"])", r"\\\1", field)
        elif not is_derived and not {field.replace("\\", ""), field.split(".")[0]} & names.keys():
            raise Refused(f"The rows have no field “{field}”. They have: {', '.join(names)}.")


def _check_values(channel: dict[str, Any], values: list[Any]) -> None:
    """Vega-Lite leaves out a row whose value does not fit the field's type."""
    kind = channel.get("type")
    if kind not in ("quantitative", "temporal") or channel.get("aggregate") in _COUNTS:
        return
    for value in values:
        if isinstance(value, str) and value and not _FITTING[kind].fullmatch(value):
            raise Refused(
                f"“{value[:60]}” in “{channel['field']}” is not {kind}. "
                "Give plain numbers and ISO dates, as a query answers them."
            )


def _type_measure(encoding: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    """Vega-Lite would take the numbers of a field that has no type for names."""
    for name in ("y", "theta", "x"):
        match encoding.get(name):
            case {"field": str(field), **rest} if not rest.keys() & {"type", "timeUnit", "bin"}:
                kinds = {type(row.get(field)) for row in rows}
                if kinds & {int, float} or kinds == {type(None)}:
                    encoding[name]["type"] = "quantitative"
                    return
            case {"type": "quantitative"}:
                return


def _has_few_labels(spec: dict[str, Any], rows: list[dict[str, Any]] | None) -> bool:
    """Whether those of the x axis fit side by side."""
    match spec:
        case {"encoding": {"x": {"field": str(field)}}, "width": int(width)} if rows:
            labels = {str(row.get(field.replace("\\", ""))) for row in rows}
            return len(labels) * (max(map(len, labels)) + 1) * 7 < width
    return False


def _check_drawing(svg: str) -> None:
    size = re.search(r'<svg[^>]* width="([\d.]+)" height="([\d.]+)"', svg)
    if not size or max(map(float, size.groups())) > MAX_SIDE_PIXELS:
        raise Refused(
            f"A chart may be {MAX_SIDE_PIXELS:,} pixels wide and high. Show fewer groups."
        )
    if not re.search(r"role-mark[^>]*><(?!/g>)", re.sub(r"<g [^>]*/>", "", svg)):
        raise Refused(
            "The chart would be empty. Check that each field's type fits its values: "
            "a quantitative field needs plain numbers, and a temporal one ISO dates."
        )


def _with_density(png: bytes) -> bytes:
    """Marked as twice the usual density, so that a document shows it at its intended size."""
    from PIL import Image  # as vl_convert above

    Image.open(io.BytesIO(png)).save(file := io.BytesIO(), "PNG", dpi=(96 * SCALE, 96 * SCALE))
    return file.getvalue()
