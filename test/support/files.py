"""Writing and reading files with plain GDAL, independently of the plugin."""

import csv
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, ogr, osr

UTM_EPSG = 32633
DEFAULT_GEOTRANSFORM = (500_000, 10, 0, 5_000_000, 0, -10)


def create_spatial_reference(epsg):
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(epsg)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def write_raster(
    path, values, transform=DEFAULT_GEOTRANSFORM, epsg=UTM_EPSG, nodata=None, names=(), scale=1,
    offset=0, driver="GTiff", options=(),
):  # fmt: skip
    values = np.ascontiguousarray(values if values.ndim == 3 else values[None])
    memory_dataset = gdal.GetDriverByName("MEM").CreateCopy("", gdal_array.OpenArray(values))
    if transform:
        memory_dataset.SetGeoTransform(transform)
    if epsg:
        memory_dataset.SetSpatialRef(create_spatial_reference(epsg))
    for band_index in range(len(values)):
        band = memory_dataset.GetRasterBand(band_index + 1)
        if nodata is not None:
            band.SetNoDataValue(nodata)
        if names:
            band.SetDescription(names[band_index])
        if (scale, offset) != (1, 0):
            band.SetScale(scale)
            band.SetOffset(offset)
    gdal.GetDriverByName(driver).CreateCopy(str(path), memory_dataset, options=list(options))
    return str(path)


def read_raster(path):
    """Return the raster's values as an array with nodata masked."""
    dataset = gdal.Open(str(path))
    values, nodata = dataset.ReadAsArray(), dataset.GetRasterBand(1).GetNoDataValue()
    return np.ma.array(values, mask=(values == nodata) | np.isnan(values))


def read_map(path):
    """Return the map's class codes, with -999 for nodata."""
    return read_raster(path).astype(np.int64).filled(-999)


def read_legend(path):
    dataset = gdal.Open(str(path))
    dataset.GetGeoTransform()
    table = dataset.GetRasterBand(1).GetDefaultRAT()
    rows = range(table.GetRowCount())
    return {table.GetValueAsInt(row, 0): table.GetValueAsString(row, 1) for row in rows}


def write_vector(path, features, epsg=UTM_EPSG, to_epsg=None, layer=None):
    """Write (WKT, attributes) `features`; with `layer`, append to an existing GeoPackage."""
    path = Path(path)
    driver = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON"}[path.suffix]
    if layer and path.exists():
        dataset = ogr.Open(str(path), 1)
    else:
        path.unlink(missing_ok=True)
        dataset = ogr.GetDriverByName(driver).CreateDataSource(str(path))
    crs = create_spatial_reference(to_epsg or epsg) if epsg else None
    options = ["ENCODING=UTF-8"] * (path.suffix == ".shp")
    geometries = [ogr.CreateGeometryFromWkt(wkt) if wkt else None for wkt, _ in features]
    geometry_type = next(
        (geometry.GetGeometryType() for geometry in geometries if geometry), ogr.wkbPolygon
    )
    if path.suffix == ".gpkg" and not epsg:
        options.append("SRID=99999")
    output_layer = dataset.CreateLayer(layer or path.stem, crs, geometry_type, options)
    field_types = {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
    for name in features[0][1]:
        value = next((row[name] for _, row in features if row[name] is not None), "")
        output_layer.CreateField(ogr.FieldDefn(name, field_types[type(value)]))
    dataset.StartTransaction() if path.suffix == ".gpkg" else None
    for geometry, (_, row) in zip(geometries, features, strict=True):
        feature = ogr.Feature(output_layer.GetLayerDefn())
        if geometry and to_epsg:
            geometry.Transform(osr.CoordinateTransformation(create_spatial_reference(epsg), crs))
        feature.SetGeometry(geometry)
        for name, value in row.items():
            feature.SetField(name, value) if value is not None else feature.SetFieldNull(name)
        output_layer.CreateFeature(feature)
    dataset.CommitTransaction() if path.suffix == ".gpkg" else None
    return str(path)


def read_table(path):
    if str(path).endswith(".csv"):
        with Path(path).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))
    dataset = ogr.Open(str(path))
    return [feature.items() for feature in dataset.GetLayer()]


def format_map_coordinates(col, row, transform=DEFAULT_GEOTRANSFORM):
    return "{:.10f} {:.10f}".format(*gdal.ApplyGeoTransform(transform, col, row))


def make_ring_wkt(col, row, width, height, transform=DEFAULT_GEOTRANSFORM):
    corners = [(0, 0), (width, 0), (width, height), (0, height), (0, 0)]
    return (
        "("
        + ", ".join(format_map_coordinates(col + x, row + y, transform) for x, y in corners)
        + ")"
    )


def make_box_wkt(col, row, width, height, transform=DEFAULT_GEOTRANSFORM):
    """Return the WKT of a rectangle given in pixel coordinates."""
    return f"POLYGON ({make_ring_wkt(col, row, width, height, transform)})"


def make_point_wkt(col, row, transform=DEFAULT_GEOTRANSFORM):
    return f"POINT ({format_map_coordinates(col + 0.5, row + 0.5, transform)})"
