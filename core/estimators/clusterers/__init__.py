"""Unsupervised methods. They operate on arrays, and import without GDAL."""

from .art import FuzzyArt
from .base import Clusterer
from .fuzzy_cmeans import FuzzyCMeans
from .isodata import Isodata
from .kmeans import KMeans
from .som import KohonenMap

CLUSTERERS: dict[str, type[Clusterer]] = {
    method.info.id: method for method in (KMeans, Isodata, FuzzyCMeans, KohonenMap, FuzzyArt)
}
