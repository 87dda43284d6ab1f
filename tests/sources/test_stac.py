"""Sides from STAC. Every catalog, asset and token service here is a file, or a server on this machine."""

import json

import numpy as np
import pytest
import rasterio
import scenes
import shapely
from clusters import local_cluster
from scenes import NORTH, WEST, kappa, read
from stac_hosts import HOSTS, Host, item_of, optical_item, saved

import geochange
from geochange.config.inputs import Box
from geochange.config.load import build_pipeline
from geochange.cube.grids.aoi import in_degrees
from geochange.errors import GeochangeError
from geochange.sources.stac import documents, selection
from geochange.workflow.pipeline import check_pipeline

JUNE, AUGUST = "2024-06-01/2024-06-30", "2024-08-01/2024-08-11"
SCENE = scenes.optical(bands=6)
BEFORE, AFTER = (date / 1e4 * np.reshape([0.2, 1, 1, 1, 1, 1], (6, 1, 1)) for date in SCENE[:2])
CLEAR = np.zeros(SCENE.truth.shape, bool)


@pytest.fixture(autouse=True)
def only_this_machine(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PC_SDK_SAS_URL", "http://127.0.0.1:9/token")


def four_items(folder, host="declared", **options):
    """Each has a cloud where the other of its month has none."""
    return [
        optical_item(
            folder, host, f"2024-{month}-1{k}", date, np.arange(160)[:, None] // 40 == 2 * k + CLEAR, **options
        )
        for month, date in (("06", BEFORE), ("08", AFTER))
        for k in range(2)
    ]


def ids(summary, side):
    return [scene["path"].rpartition("#")[2].rpartition("/")[2] for scene in summary.scenes[side]]


@pytest.mark.parametrize("host", HOSTS)
def test_each_host_gives_true_reflectance_without_its_clouds(tmp_path, host):
    pair = geochange.open_pair(JUNE, AUGUST, catalog=saved(tmp_path, four_items(tmp_path, host)))
    assert list(pair.band.values) == ["blue", "green", "red", "nir", "swir1", "swir2"]
    np.testing.assert_allclose([pair["before"], pair["after"]], [BEFORE, AFTER], atol=6e-5)


def test_both_sensors_of_hls_make_one_side(tmp_path):
    items = four_items(tmp_path, "HLS.S30")[::2] + four_items(tmp_path, "HLS.L30")[1::2]
    pair = geochange.open_pair(JUNE, AUGUST, catalog=saved(tmp_path, items), bands="red,nir")
    np.testing.assert_allclose(pair["after"], AFTER[2:4], atol=6e-5)


def test_an_item_is_a_date_and_its_quality_layer_is_no_band(tmp_path):
    for name, item in zip("ab", four_items(tmp_path)[::2], strict=True):
        (tmp_path / f"{name}.json").write_text(json.dumps(item))
    summary = geochange.detect(tmp_path / "a.json", tmp_path / "b.json").write(tmp_path / "m.tif")
    assert len(summary.bands) == 6 and summary.nodata_by_cause["cloud"] == 42 * 200
    assert summary.scenes["after"][0]["date"] == "2024-08-10"


def test_another_collection_goes_by_the_eo_and_raster_extensions(tmp_path):
    said = {
        "eo:bands": [{"name": "b1", "common_name": "nir"}, {"name": "b2", "common_name": "red"}],
        "raster:bands": [{"scale": 0.5, "offset": 1}, {"scale": 2}],
    }
    items = [
        item_of(tmp_path, day, day, {"image": SCENE.before[:2]}, said=said) for day in ("2024-06-05", "2024-08-05")
    ]
    pair = geochange.open_pair(JUNE, AUGUST, catalog=saved(tmp_path, items))
    np.testing.assert_array_equal(pair["before"].sel(band="nir"), SCENE.before[0] * 0.5 + 1)
    np.testing.assert_array_equal(pair["before"].sel(band="red"), SCENE.before[1] * 2)


def test_the_newest_processing_of_an_acquisition_is_used_and_a_new_item_makes_the_job_stale(tmp_path):
    def run(items):
        keys = {"before": JUNE, "after": AUGUST, "catalog": str(saved(tmp_path, items)), "output": {"mask": "m.tif"}}
        (tmp_path / "p.yaml").write_text(json.dumps(keys))
        return geochange.run(tmp_path / "p.yaml", overwrite=True)

    items = four_items(tmp_path)
    run(items)
    assert geochange.run(tmp_path / "p.yaml").status == "up_to_date"
    items.append(optical_item(tmp_path, "declared", "2024-08-10", AFTER, CLEAR, "-again"))
    items[-1]["properties"]["s2:processing_baseline"] = "05.11"
    summary = run(items)
    assert summary.status == "done" and ids(summary, "after") == ["declared.2024-08-10-again", "declared.2024-08-11"]


def test_radar_is_power_from_the_orbit_that_covers_the_area(tmp_path):
    scene, items = scenes.radar(), []
    for day, date in (("2024-06-05", scene.before[0]), ("2024-08-05", scene.after[0])):
        items.append(item_of(tmp_path, f"{day}_rtc", day, {"vv": date}, {"sat:relative_orbit": 51}))
        for k in range(2):
            items.append(item_of(tmp_path, f"{day}_{k}_rtc", day, {"vv": date[:, :20]}, {"sat:relative_orbit": 7}))
    summary = geochange.detect(JUNE, AUGUST, catalog=saved(tmp_path, items), aoi=items[0]["bbox"]).write(
        tmp_path / "m.tif"
    )
    assert "radar power" in summary.method and ids(summary, "before") == ["2024-06-05_rtc"]
    assert kappa(read(tmp_path / "m.tif"), scene.truth) > 0.85


def test_a_static_catalog_on_a_server_is_planned_without_opening_an_asset(tmp_path):
    with Host(tmp_path) as host:
        items = four_items(tmp_path, url="..")
        items.append(optical_item(tmp_path, "declared", "2024-06-20", BEFORE, ~CLEAR, url=".."))
        items.append(optical_item(tmp_path, "declared", "2024-06-21", BEFORE, CLEAR, url="..", left=5000))
        (tmp_path / "items").mkdir()
        for item in items:
            (tmp_path / "items" / f"{item['id']}.json").write_text(json.dumps(item))
        links = [{"rel": "item", "href": f"items/{item['id']}.json"} for item in items]
        links.append({"rel": "child", "href": "./catalog.json"})
        (tmp_path / "catalog.json").write_text(json.dumps({"type": "Catalog", "id": "all", "links": links}))
        keys = {"before": JUNE, "after": AUGUST, "catalog": f"{host.url}/catalog.json", "difference.index": "nbr"}
        keys |= {"aoi": [WEST, NORTH - 1600, WEST + 2000, NORTH], "output": {"mask": tmp_path / "m.tif"}}

        (plan,) = check_pipeline(build_pipeline(keys))
        assert [scene["date"] for scene in plan["scenes"]["before"]] == ["2024-06-10", "2024-06-11", "2024-06-20"]
        assert plan["download_bytes"] == 5 * 160 * 200 * (2 + 2 + 1)
        assert not any("/data/" in request for request in host.requests)

        geochange.detect(**keys)
        fetched = {request.removeprefix("/data/declared.2024-") for request in host.requests if "/data/" in request}
        days = ("06-10", "06-11", "08-10", "08-11")
        assert fetched == {f"{day}/{key}.tif" for day in days for key in ("nir", "swir22", "SCL")} | {"06-20/SCL.tif"}
        assert check_pipeline(build_pipeline(keys))[0]["status"] == "up_to_date"

        (tmp_path / "data/declared.2024-08-11/nir.tif").unlink()
        with pytest.raises(GeochangeError, match=r"declared\.2024-08-11/nir\.tif"):
            geochange.detect(**keys | {"output": None})


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Its first search is refused as busy, and every answer is slow."""
    with Host(folder := tmp_path_factory.mktemp("api")) as host:
        items = four_items(folder, url=host.url)
        items += [optical_item(folder, "declared", "2024-08-12", BEFORE, CLEAR, url=host.url)]
        catalog = {"url": host.start_api(items), "collection": "ground"}
        yield host, {"before": JUNE, "after": AUGUST, "catalog": catalog, "aoi": items[0]["bbox"]}


def test_an_api_is_searched_page_by_page_and_a_cluster_gives_the_same_bits(api, tmp_path, monkeypatch):
    host, keys = api
    monkeypatch.setattr(documents, "_PAGE", 1)
    summary = (result := geochange.detect(**keys)).write(tmp_path / "m.tif")
    assert ids(summary, "after") == ["declared.2024-08-10", "declared.2024-08-11"]
    assert host.requests.count("/search") >= 5
    assert kappa(read(tmp_path / "m.tif"), SCENE.truth) > 0.9
    with local_cluster(1, threads=2) as cluster:
        output = {"mask": tmp_path / "c.tif", "difference": tmp_path / "d.tif"}
        geochange.detect(**keys, compute={"scheduler": cluster.scheduler_address}, output=output)
    np.testing.assert_array_equal(read(tmp_path / "d.tif"), result.difference)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"catalog.collection": "sea"}, "no item of the collection sea"),
        ({"aoi": [1, 2, 3, 4]}, "meets the area of interest"),
        ({"before": "2020-01-01/2020-02-01"}, "none with a date in 2020-01-01/2020-02-01"),
        ({"catalog.max_cloud": 10}, "max_cloud: 10 leaves none of the 2 items .* 25% cloud"),
        ({"aoi": None}, "aoi: is required"),
        ({"catalog.collection": None}, "collection: is required"),
        ({"catalog.url": None, "catalog.collection": None}, "looked up in a catalog"),
        ({"catalog.url": "earth-serch"}, "Did you mean 'earth-search'"),
        ({"after": "2024-08-11/2024-08-01"}, "ends before it begins"),
    ],
)
def test_an_empty_search_says_what_emptied_it(api, changed, words):
    keys = dict(api[1])
    keys |= {f"catalog.{key}": value for key, value in keys.pop("catalog").items()} | changed
    with pytest.raises(GeochangeError, match=words):
        geochange.detect(**keys)


def test_too_large_a_search_is_refused(api, monkeypatch):
    monkeypatch.setattr(documents, "MAX_SCENES", 1)
    with pytest.raises(GeochangeError, match="the limit is 1 "):
        geochange.detect(**api[1])


def test_signatures_are_renewed_and_never_shown(tmp_path, monkeypatch, caplog):
    from planetary_computer import sas, settings

    with Host(tmp_path, uses=60) as host:
        monkeypatch.setattr(sas, "BLOB_STORAGE_DOMAIN", f":{host.port}")
        monkeypatch.setattr(settings.Settings.get(), "sas_url", f"{host.url}/token")
        monkeypatch.setattr("geochange.sources.stac.item.PLANETARY_COMPUTER", "127.0.0.1")
        items = four_items(tmp_path, "by baseline", url=host.url)
        items[0]["assets"]["B04"]["href"] += "?se=0&sig=secret-and-expired"
        saved(tmp_path, items)
        output = {key: tmp_path / name for key, name in (("mask", "m.tif"), ("summary", "s.json"))}
        caplog.set_level("DEBUG", "rasterio")
        geochange.detect(JUNE, AUGUST, catalog=f"{host.url}/items.json", output=output)
        assert sum("/token" in line for line in host.requests) > 1 and any("refused" in line for line in host.requests)
        (tmp_path / "data/by_baseline.2024-08-11/B11.tif").write_bytes(b"II*\0")
        with pytest.raises(GeochangeError, match=r"B11\.tif") as refusal:
            geochange.detect(JUNE, AUGUST, catalog=f"{host.url}/items.json")
    assert kappa(read(tmp_path / "m.tif"), SCENE.truth) > 0.9
    with rasterio.open(tmp_path / "m.tif") as mask:
        assert "secret" not in f"{mask.tags()} {output['summary'].read_text()} {refusal.value} {caplog.text}"


def test_workers_fetch_and_renew_their_own_signatures(tmp_path, monkeypatch):
    from distributed import Client
    from planetary_computer import sas, settings

    def sign_on_loopback(port, url):
        import planetary_computer as own

        own.sas.BLOB_STORAGE_DOMAIN, own.settings.Settings.get().sas_url = f":{port}", url

    with Host(tmp_path, uses=25) as host, local_cluster(1, 2) as cluster, Client(cluster) as client:
        monkeypatch.setattr(sas, "BLOB_STORAGE_DOMAIN", f":{host.port}")
        monkeypatch.setattr(settings.Settings.get(), "sas_url", f"{host.url}/token")
        monkeypatch.setattr("geochange.sources.stac.item.PLANETARY_COMPUTER", "127.0.0.1")
        monkeypatch.setattr(sas, "TOKEN_CACHE", {})
        client.run(sign_on_loopback, host.port, f"{host.url}/token")
        saved(tmp_path, four_items(tmp_path, "by baseline", url=host.url))
        catalog, compute = f"{host.url}/items.json", {"scheduler": cluster.scheduler_address}
        geochange.detect(JUNE, AUGUST, catalog=catalog, compute=compute, output={"mask": tmp_path / "m.tif"})
        assert sum("/token" in line for line in host.requests) > 1 and any("refused" in line for line in host.requests)
        assert not sas.TOKEN_CACHE  # so none was made here and sent along
    assert kappa(read(tmp_path / "m.tif"), SCENE.truth) > 0.9


def test_an_item_that_misplaces_its_asset_is_refused(tmp_path):
    with Host(tmp_path) as host:
        items = four_items(tmp_path, url=host.url)
        items[1]["properties"]["proj:transform"][2] += 10
        with pytest.raises(GeochangeError, match=r"2024-06-11.* does not have the grid"):
            geochange.detect(JUNE, AUGUST, catalog=saved(tmp_path, items))


@pytest.mark.parametrize(
    ("href", "words"), [("s3://paid/b.tif", "AWS_REQUEST_PAYER=requester"), ("s3://eodata/b.jp2", "needs an account")]
)
def test_buckets_that_need_an_account_are_refused_before_any_request(tmp_path, monkeypatch, href, words):
    monkeypatch.setattr("geochange.sources.stac.assets.current_settings", dict)
    items = four_items(tmp_path)
    items[0]["assets"]["blue"] |= {"href": href, "storage:requester_pays": True}
    keys = {"before": JUNE, "after": AUGUST, "catalog": saved(tmp_path, items), "output.mask": tmp_path / "m.tif"}
    monkeypatch.setattr(rasterio, "open", None)
    with pytest.raises(GeochangeError, match=words):
        check_pipeline(build_pipeline(keys))


def test_an_area_across_180_degrees_is_searched_as_one_box():
    area = in_degrees(Box(bounds=(800_000, 8_100_000, 850_000, 8_150_000), crs="EPSG:32760"))
    west, south, east, north = selection._box_around(area)
    assert 179 < west < 180 and -180 < east < -179 and -18 < south < north < -16
    assert area.contains(shapely.Point(-179.9, -16.9))
