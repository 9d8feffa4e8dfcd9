import pytest

from thematica.core.dates import parse_date_list, parse_name_date, remove_dates, resolve_name_dates
from thematica.core.errors import ThematicaError


@pytest.mark.parametrize(
    "name",
    [
        "ndvi_2023-06-15", "NDVI 2023/6/15", "X2023.06.15", "2023_06_15_NDVI", "s2_20230615",
        "ndvi_2023-06-15T100008", "ndvi 2023-06-15 10:00:08", "20230615100008_red",
        "S2A_MSIL2A_20230615T100601_N0509_R022_T33TVM_20230617T170000",
        "S1A_IW_GRDH_1SDV_20230615T235950_20230616T000015_048990_05E42D_1A2B",
        "LC08_L2SP_201901_20230615_20230623_02_T1_SR_B4", "LC08_CU_003008_20230615_20230623_02",
        "LE70220492023166EDC01", "HLS.L30.T33TVM.2023166T095000.v2.0.B04",
        "MOD13Q1.A2023166.h12v10.061.2023183120000", "MOD13Q1.061__NDVI_doy2023166_aid0001",
        "20230615_093012_24_2481_3B_AnalyticMS_SR", "15Jun2023", "ndvi_15-june-2023",
        "June 15th, 2023", "2023-Jun-15", "ndvi_2023-06", "ndvi_Jun2023", "2023_june",
    ],
)  # fmt: skip
def test_usual_spellings_give_the_date_of_acquisition(name):
    assert parse_name_date(name) == "2023-06-15"


@pytest.mark.parametrize(
    "name",
    [
        "lsat7_2000_10", "band 2012", "tile_20231345", "x_120230615", "dem", "marsh2020",
        "ndvi_03-04-2023", "ndvi_2023-01-01_2023-03-31", "2202.5 nm", "2023-02-30x",
    ],
)  # fmt: skip
def test_other_numbers_and_ambiguous_dates_give_no_date(name):
    assert parse_name_date(name) == ""


def test_one_name_settles_the_order_of_day_and_month_for_all():
    assert resolve_name_dates(["a_03.04.2023", "a_13.04.2023"]) == ["2023-04-03", "2023-04-13"]
    assert resolve_name_dates(["03042023", "04132023", "dem"]) == ["2023-03-04", "2023-04-13", ""]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a_03-04-2023", "a_05-04-2023"], "'a_03-04-2023' is ambiguous"),
        (["a_13-04-2023", "a_04-14-2023"], "ambiguous"),
        (["a_20230101_20230331"], r"several dates \(2023-01-01, 2023-03-31\)"),
    ],
)
def test_ambiguous_names_are_refused(names, message):
    with pytest.raises(ThematicaError, match=message):
        resolve_name_dates(names)


@pytest.mark.parametrize(
    "text",
    [
        "2023-05-01,2023-06-21", "2023-05-01 2023-06-21", "['2023-05-01', '2023-06-21']",
        "\ufeff2023-05-01\r\n2023-06-21\r\n", "20230501; 20230621;", "1/5/2023\t21/6/2023",
        "May 1, 2023, June 21, 2023", "1 May 2023 21 June 2023", "2023\u201305\u201301, 2023.6.21",
        "2023-05-01T10:00:00Z 2023-06-21T10:00:00Z", "2023/05/01 2023/06/21",
    ],
)  # fmt: skip
def test_typed_lists_are_read_however_they_are_separated(text):
    assert parse_date_list(text, "DATES") == ["2023-05-01", "2023-06-21"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2023-05-01, soon", "'soon' is not a date"),
        ("2023-02-30", "is not a date"),
        ("1/5/2023, 2/5/2023", "DATES: The date in '1/5/2023' is ambiguous"),
    ],
)
def test_bad_typed_dates_are_named(text, message):
    with pytest.raises(ThematicaError, match=message):
        parse_date_list(text, "DATES")


def test_removing_dates_leaves_the_rest_of_a_name():
    assert remove_dates("ndvi_2015-07-11T100008_mean") == "ndvi mean"
