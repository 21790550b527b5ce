"""Roads from polylines and OpenDRIVE files, against closed forms and CARLA's own reading of its maps."""

import gzip
import os
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from scipy.special import fresnel

from hairpin.scenarios import InputError
from hairpin.scenarios.traces.opendrive import paving_near
from hairpin.scenarios.traces.plain import read_trace

ROAD = """<?xml version="1.0" encoding="UTF-8"?>
<OpenDRIVE><road id="1" length="{length}"><planView>
<geometry s="0" x="10" y="20" hdg="0.5" length="{length}">{shape}</geometry></planView>
<lanes><laneOffset s="0" a="1" b="0" c="0" d="0"/><laneSection s="0">
<center><lane id="0"><roadMark sOffset="0" type="solid" color="yellow"/></lane></center>
<right><lane id="-2" type="sidewalk"><width sOffset="0" a="2" b="0" c="0" d="0"/></lane>
<lane id="-1" type="driving"><width sOffset="0" a="3" b="0.02" c="0" d="0"/></lane></right>
</laneSection></lanes></road></OpenDRIVE>"""
U = np.linspace(0, 50, 2001)
_SCALE = np.sqrt(np.pi * 50 / 0.04)
_SINE, _COSINE = fresnel(U / _SCALE)
CURVES = {
    "<line/>": U + 0j,
    '<arc curvature="-0.03"/>': (np.exp(-0.03j * U) - 1) / -0.03j,
    '<spiral curvStart="0" curvEnd="0.04"/>': _SCALE * (_COSINE + 1j * _SINE),
    '<poly3 a="0" b="0" c="0.01" d="0"/>': U + 0.01j * U**2,
    '<paramPoly3 aU="0" bU="30" cU="20" dU="0" aV="0" bV="0" cV="0" dV="15" pRange="normalized"/>': (
        0.6 * U + 20 * (U / 50) ** 2 + 15j * (U / 50) ** 3
    ),
    '<paramPoly3 aU="0" bU="1" cU="0" dU="0" aV="0" bV="0" cV="0.0005" dV="0" pRange="arcLength"/>': U
    + 0.0005j * U**2,
}
NEAR = np.array([[10.0, 20.0]])


def covered(paving, kind, points):
    xy, inside = np.column_stack([points.real, points.imag]), np.zeros(len(points), dtype=bool)
    for piece in paving:
        if piece.kind == kind:
            inside |= Outline(piece.outline).contains_points(xy)
    return inside


def shared(name):
    if not (path := Path(os.environ.get("HAIRPIN_DATA", "missing")) / name).exists():
        pytest.skip("needs HAIRPIN_DATA")
    return path


@pytest.mark.parametrize("shape", CURVES)
def test_lanes_lie_where_the_closed_form_puts_them(shape, tmp_path):
    line = 10 + 20j + CURVES[shape] * np.exp(0.5j)
    along = np.append(0, np.cumsum(np.abs(np.diff(line))))
    (tmp_path / "r.xodr").write_text(ROAD.format(shape=shape, length=along[-1]))
    paving = paving_near(tmp_path / "r.xodr", NEAR)
    left, kerb = 1j * np.exp(1j * np.angle(np.gradient(line))), -2 - 0.02 * along
    for kind, offset, is_there in [
        ("road", 0.95, True),
        ("road", 1.05, False),
        ("yellow_line", 1.0, True),
        ("road", kerb + 0.05, True),
        ("road", kerb - 0.05, False),
        ("sidewalk", kerb - 1.95, True),
    ]:
        assert (covered(paving, kind, (line + offset * left)[20:-20:20]) == is_there).all(), kind


def test_a_map_as_it_may_be_saved_and_once_it_changes(tmp_path):
    text, path = ROAD.format(shape="<line/>", length=50), tmp_path / "r.xodr"
    spaced = text.replace("<OpenDRIVE>", '<OpenDRIVE xmlns="urn:roads">')
    outlines = []
    for data in (text.encode(), f"\n{spaced}".encode("utf-16"), gzip.compress(text.encode("utf-8-sig"))):
        path.write_bytes(data)
        outlines.append([piece.outline.tolist() for piece in paving_near(path, NEAR)])
    assert outlines[0] == outlines[1] == outlines[2] != []
    for wrong, words in [
        (text[:-30], "not valid XML"),
        (text.replace('a="3"', 'a="3,5"'), "a='3,5'"),
        (text.replace('"50"', '"1e12"'), "limit"),
        (text.replace("<OpenDRIVE>", '<!DOCTYPE a [<!ENTITY b "c">]><OpenDRIVE>'), "entities"),
        ("<OpenSCENARIO/>", "no OpenDRIVE road"),
    ]:
        path.write_text(wrong)
        with pytest.raises(InputError, match=words):
            paving_near(path, NEAR)


def test_a_polyline_keeps_its_width_round_a_corner(tmp_path):
    given = {"time_s": [0], "actors": {"ego": {"x": 0, "y": 0, "length": 4, "width": 2}}}
    trace, notes = read_trace(
        given | {"road": {"x": [0, 50, 50, 50], "y": [0, 0, 0, 50], "lanes": 2}}, tmp_path
    )
    points = np.array([20 + 3.4j, 20 + 3.6j, 53.4 - 3.4j, 53.6 + 20j, 46.6 + 20j])
    assert (covered(trace.paving, "road", points).tolist(), notes) == ([True, False, True, False, True], [])
    assert "nowhere near" in read_trace(given | {"road": [[900, 0], [990, 0]]}, tmp_path)[1][0]


@pytest.mark.extra
def test_every_lane_that_carla_finds_is_paved():
    town = "Town03"
    carla, path = pytest.importorskip("carla"), shared(f"maps/{town}.xodr.gz")
    waypoints = carla.Map(town, gzip.decompress(path.read_bytes()).decode()).generate_waypoints(7.0)
    inner = [
        w for w in waypoints if w.s > 0.1 and abs(w.transform.location.x) + abs(w.transform.location.y) < 120
    ]
    points = np.array([complex(w.transform.location.x, -w.transform.location.y) for w in inner])
    paving = paving_near(path, np.column_stack([points.real, points.imag]))
    assert sum(w.is_junction for w in inner) > 20
    assert covered(paving, "road", points).mean() > 0.995


def test_each_curve_of_an_alks_road_ends_where_the_file_starts_the_next():
    path = shared("alks/concrete_scenarios/road_networks/alks_road_different_curvatures.xodr")
    pieces = [
        [float(g.get(key)) for key in ("x", "y", "hdg")] for g in ElementTree.parse(path).iter("geometry")
    ]
    x, y, heading = np.array([after for _, after in pairwise(pieces)]).T
    paving = paving_near(path, np.column_stack([x, y]))
    for offset, is_road in ((2.7, False), (2.8, True), (13.2, True), (13.3, False)):
        assert (
            covered(paving, "road", x + 1j * y - (0.5 + 1j * offset) * np.exp(1j * heading)) == is_road
        ).all()
