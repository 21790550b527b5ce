import pytest

from hairpin.harness import run
from hairpin.harness.output.page.replays import replays_of


@pytest.mark.extra
def test_a_report_plays_what_the_rig_kept_and_starts_nothing(carla_rig):
    carla_rig.serve()
    results = run("random", tests=1, out="out", space=carla_rig.space(), report=False, **carla_rig.options())
    loads = len(carla_rig.calls("load"))
    (clip,) = replays_of(results.record).clips.values()
    assert len(carla_rig.calls("load")) == loads
    assert [moment.text for moment in clip.film.moments] == ["Arrived"]
    assert clip.run.measures["dist_traveled"] == 1

    (kept,) = results.out.glob("runs/*/result.json")
    for damaged in ('{"frames": []}', "[1]", "{"):
        kept.write_text(damaged)
        assert replays_of(results.record).about == "No test has a trace to play."
