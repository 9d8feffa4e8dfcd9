"""The speed tasks for texture, indices and reduce. SAGA is slower than Orfeo ToolBox at these."""

from .grass import GrassModule
from .otb import Orfeo
from .scenes import get_cube_scene
from .tasks import Task

# Orfeo ToolBox's "simple" set, but for its second kind of correlation.
_HARALICK = "asm,entropy,correlation,homogeneity,contrast,shade,prominence,variance"
_TEXTURE = {"BANDS": 4, "MEASURES": _HARALICK, "WINDOW": 5, "LEVELS": 8}
_ORFEO_TEXTURE = Orfeo(
    "HaralickTextureExtraction",
    "-in {input} -out {output} -channel 4 -parameters.min 0 -parameters.max 6000",
    4,
)
_GRASS_TEXTURE = GrassModule(
    "r.texture", "input=band.4 output=out size=5 method=asm,entr,corr,idm,contrast,var,sa,sv", 0.5
)
_ORFEO_NDVI = Orfeo(
    "RadiometricIndices",
    "-in {input} -out {output} -channels.red 3 -channels.nir 4 -list Vegetation:NDVI",
    200,
)
_GRASS_NDVI = GrassModule("i.vi", "red=band.3 nir=band.4 viname=ndvi output=out", 60)
_GRASS_PCA = GrassModule(
    "i.pca", "input=band.1,band.2,band.3,band.4,band.5,band.6 output=out rescale=0,0", 10
)


def _make_orfeo_reduction(method: str, components: int, megapixels: float) -> Orfeo:
    arguments = f"-in {{input}} -out {{output}} -method {method} -nbcomp {components}"
    return Orfeo("DimensionalityReduction", arguments, megapixels)


TASKS = {
    "texture": Task(
        "texture",
        150,
        [(_ORFEO_TEXTURE, 5)],
        _TEXTURE | {"DIRECTION": "falling"},
        supervised=False,
    ),
    "texture-4directions": Task("texture", 100, [(_GRASS_TEXTURE, 2)], _TEXTURE, supervised=False),
    "indices": Task(
        "indices", 700, [(_ORFEO_NDVI, 2), (_GRASS_NDVI, 2)], {"RED": 3, "NIR": 4}, supervised=False
    ),
    "pca": Task(
        "reduce", 200, [(_make_orfeo_reduction("pca", 6, 30), 2), (_GRASS_PCA, 2)], supervised=False
    ),
    "mnf-200bands": Task(
        "reduce",
        4,
        [(_make_orfeo_reduction("napca", 30, 0.25), 2)],
        {"METHOD": "mnf", "COMPONENTS": 30},
        get_cube_scene,
        supervised=False,
    ),
}
