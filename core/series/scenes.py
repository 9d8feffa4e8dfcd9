"""Sorting dated bands into scenes and variables, and finding each scene's cloud masks."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import starmap

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..features.indices import INDICES
from ..feedback import Feedback
from ..legend import get_name_key
from ..raster.source import Raster
from ..sensors import is_polarization_name, is_terrain_name
from .dating import Layer, count_occurrences
from .footprints import has_same_footprint
from .variables import strip_scene_name, strip_scene_names


@dataclass(eq=False)
class Scene:
    """One acquisition, or all the undated bands: the layer of each variable's key, and masks."""

    date: str
    layers: dict[str, Layer]
    masks: list[Layer] = field(default_factory=list)

    @property
    def first_layer(self) -> Layer:
        return next(iter(self.layers.values()))


def group_scenes(
    layers: Sequence[Layer], feedback: Feedback, *, has_typed_dates: bool, is_lenient: bool
) -> list[Scene]:
    """Return the scenes of `layers`, in the order of their first bands.

    Bands are one variable if their names agree. Bands without such names go by their position;
    unless `is_lenient`, only if their names differ in nothing but words with digits.
    """
    dated_layers = [layer for layer in layers if layer.date]
    acquisitions: dict[str, list[list[tuple[str, Layer]]]] = {}
    for key, layer in zip(_list_keys(dated_layers), dated_layers, strict=True):
        groups = acquisitions.setdefault(layer.date, [])
        grid = layer.raster.grid
        group = next((g for g in groups if has_same_footprint(g[0][1].raster.grid, grid)), [])
        if not group:
            groups.append(group)
        group.append((key, layer))
    scenes = []
    for date, groups in acquisitions.items():
        for group in groups:
            numbers = count_occurrences([key for key, _ in group])
            scenes += [
                Scene(
                    date, dict(pair for pair, n in zip(group, numbers, strict=True) if n == number)
                )
                for number in range(max(numbers) + 1)
            ]
    if len({frozenset(scene.layers) for scene in scenes}) > 1:
        scenes = _reconcile_variables(scenes, feedback, has_typed_dates, is_lenient)
    if static_layers := {f"#{i}": layer for i, layer in enumerate(layers) if not layer.date}:
        scenes.append(Scene("", static_layers))
    return scenes


def describe_variables(scenes: Sequence[Scene]) -> dict[str, BandInfo]:
    """Return each variable's description, from its first layer."""
    infos: dict[str, BandInfo] = {}
    for scene in scenes:
        for key, layer in scene.layers.items():
            if key not in infos:
                info = strip_scene_names(layer.band.info) if scene.date else layer.band.info
                label = (
                    info.label if not scene.date or key in (info.name, info.stem.lower()) else key
                )
                label = label.upper() if key == info.token and not info.name else label
                label = info.label if key == info.token and info.name else label
                infos[key] = replace(info, label=label)
    # Dated bands are grouped by label, so `B04.tif` and `B08.tif` must not share a description.
    dated_keys = {key for scene in scenes if scene.date for key in scene.layers}
    label_counts = Counter(infos[key].label for key in dated_keys)
    shared_keys = [key for key in dated_keys if label_counts[infos[key].label] > 1]
    return infos | {key: replace(infos[key], label=key) for key in shared_keys}


def assign_masks(scenes: Sequence[Scene], masks: Sequence[Layer]) -> None:
    """Add each of `masks` to the scenes that it belongs to, by date or else by position."""
    dated_scenes = [scene for scene in scenes if scene.date] or scenes
    undated_masks = [mask for mask in masks if not mask.date or not dated_scenes[0].date]
    if len(undated_masks) == len(dated_scenes):
        for scene, mask in zip(dated_scenes, undated_masks, strict=True):
            scene.masks.append(mask)
    elif len(undated_masks) <= 1 or len(dated_scenes) == 1:
        for scene in dated_scenes:
            scene.masks += undated_masks
    else:
        raise ThematicaError(
            f"There are {len(undated_masks)} cloud masks without a date, such as "
            f"'{undated_masks[0].band.info.label}', for {len(dated_scenes)} scenes; give one for "
            "each scene in the order of INPUT, or put the dates in their names."
        )
    for date in {scene.date for scene in scenes} - {""}:
        date_scenes = [scene for scene in scenes if scene.date == date]
        date_masks = [mask for mask in masks if mask.date == date]
        # In a cube, the scenes of one day and their masks differ only in their position.
        is_cube = len({mask.raster for mask in date_masks}) == 1
        for index, mask in enumerate(date_masks):
            if is_cube and len(date_masks) == len(date_scenes):
                date_scenes[index].masks.append(mask)
                continue
            ranks = [_rank_mask(mask, scene) for scene in date_scenes]
            for scene, rank in zip(date_scenes, ranks, strict=True):
                if len(date_masks) == 1 or rank == max(ranks):
                    scene.masks.append(mask)


def _rank_mask(mask: Layer, scene: Scene) -> tuple[bool, float]:
    raster = scene.first_layer.raster
    similarity = SequenceMatcher(None, mask.raster.source.uri, raster.source.uri, False).ratio()
    return has_same_footprint(mask.raster.grid, raster.grid), similarity


def _list_keys(layers: Sequence[Layer]) -> list[str]:
    """Return the key of each layer's variable."""
    infos = [strip_scene_names(layer.band.info) for layer in layers]
    # Sensors number their bands differently.
    has_several_sensors = len({info.sensor for info in infos} - {""}) > 1
    # `B4_mean` and `B4_std` are two variables.
    token_counts = Counter(
        (raster, token)
        for raster, token, _ in {
            (x.raster, i.token, i.name) for x, i in zip(layers, infos, strict=True)
        }
    )
    acquisitions = [(layer.raster, layer.date) for layer in layers]
    # A cube may have one day twice.
    band_counts = {raster: n for (raster, _), n in Counter(acquisitions).most_common()}
    stems = _build_raster_keys(layers)
    keys = []
    for layer, info, position in zip(layers, infos, count_occurrences(acquisitions), strict=True):
        stem = stems[layer.raster]
        if has_several_sensors and info.sensor and (info.role or info.token):
            keys.append(info.role or f"{info.sensor} {info.token}")
        elif info.token and token_counts[layer.raster, info.token] == 1:
            keys.append(info.token)
        elif info.name or (band_counts[layer.raster] == 1 and stem):
            keys.append(info.name or stem)
        else:
            keys.append(f"{stem} band {position % band_counts[layer.raster] + 1}".strip())
    return _separate_keys(layers, keys, stems)


def _separate_keys(
    layers: Sequence[Layer], keys: Sequence[str], stems: dict[Raster, str]
) -> list[str]:
    """Return `keys`, made distinct for layers that are other variables, and not other scenes."""
    date_counts = Counter(raster for raster, _ in {(x.raster, x.date) for x in layers})
    key_counts = Counter((layer.raster, key) for layer, key in zip(layers, keys, strict=True))
    stem_dates: dict[object, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for layer, key in zip(layers, keys, strict=True):
        if len(layer.raster.bands) == 1:
            stem_dates[key, layer.raster.grid][stems[layer.raster]].add(layer.date)
    result = []
    for layer, key in zip(layers, keys, strict=True):
        first_dates, *other_dates = stem_dates[key, layer.raster.grid].values() or [set()]
        if date_counts[layer.raster] == 1 and key_counts[layer.raster, key] > 1:
            # A raster of one date is one scene.
            result.append(f"{key} band {layer.band_index + 1}")
        elif len(first_dates) > 1 and other_dates and all(x == first_dates for x in other_dates):
            # Band files such as `B4_mean` and `B4_std`, which are on one grid on every date.
            result.append(stems[layer.raster] or key)
        else:
            result.append(key)
    return result


def _build_raster_keys(layers: Sequence[Layer]) -> dict[Raster, str]:
    """Return what each raster's name says about its variables.

    Where names repeat on one date and grid, as in `ndvi/2023-05-31.tif` and `evi/2023-05-31.tif`,
    the directory and the file are added.
    """
    dates = {layer.raster: layer.date for layer in layers}
    stems = {raster: strip_scene_name(raster.source.stem or raster.name) for raster in dates}
    paths = {
        raster: strip_scene_name(" ".join(re.split(r"[/\\]", raster.source.uri)[-2:]))
        for raster in dates
    }
    acquisitions = {(dates[raster], stems[raster], raster.grid) for raster in dates}
    located = {(dates[raster], stems[raster], raster.grid, paths[raster]) for raster in dates}
    if len(located) > len(acquisitions):
        stems = {
            raster: re.sub(r"\.\w+$|\b(?i:tiff?)$", "", path) for raster, path in paths.items()
        }
    return {raster: get_name_key(stem) for raster, stem in stems.items()}


def _reconcile_variables(
    scenes: list[Scene], feedback: Feedback, has_typed_dates: bool, is_lenient: bool
) -> list[Scene]:
    """Return `scenes`, whose keys differ, with keys by position or those that sensors share."""
    key_counts = Counter(key for scene in scenes for key in scene.layers)
    size = Counter(len(scene.layers) for scene in scenes).most_common(1)[0][0]
    named_keys = {
        tuple(scene.layers) for scene in scenes if any(starmap(_is_named, scene.layers.items()))
    }
    # Some copies of a multi-band product may have lost their names.
    is_partly_named = size > 1 and [len(keys) for keys in named_keys] == [size]
    words = {tuple(re.sub(r"\S*\d\S*", "", key).split()) for key in key_counts}
    is_unnamed = not named_keys and (is_lenient or len(words) <= size)
    if all(len(scene.layers) % size == 0 for scene in scenes) and (
        is_unnamed or is_partly_named or (has_typed_dates and max(key_counts.values()) == 1)
    ):
        keys = named_keys.pop() if is_partly_named else [f"band {n + 1}" for n in range(size)]
        return [
            Scene(scene.date, dict(zip(keys, [*scene.layers.values()][start:], strict=False)))
            for scene in scenes
            for start in range(0, len(scene.layers), size)
        ]
    sensors = {
        key: {scene.layers[key].band.info.sensor for scene in scenes if key in scene.layers}
        for key in key_counts
    }
    # Landsat 8's coastal band has no counterpart on Landsat 7.
    if (
        len(all_sensors := set().union(*sensors.values()) - {""}) > 1
        and all_sensors in sensors.values()
    ):
        dropped_keys = {key for key, names in sensors.items() if names < all_sensors}
        labels = (
            info.label for key, info in describe_variables(scenes).items() if key in dropped_keys
        )
        if dropped_keys:
            feedback.log_warning(
                f"Bands dropped because not every sensor has them: {format_list(labels)}."
            )
        for scene in scenes:
            scene.layers = {key: x for key, x in scene.layers.items() if key not in dropped_keys}
    return [scene for scene in scenes if scene.layers]


def _is_named(key: str, layer: Layer) -> bool:
    """Return whether a layer's names say what it measures."""
    info = strip_scene_names(layer.band.info)
    is_index = not INDICES.keys().isdisjoint(re.findall(r"[a-z0-9]+", key))
    is_quantity = is_index or is_polarization_name(key) or is_terrain_name(key)
    return bool(info.name or info.token or info.role or is_quantity)
