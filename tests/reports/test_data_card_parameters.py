"""The data card of a version with non-default parameters."""

from pathlib import Path

from helpers import OBS, run_dgp


def test_data_card_shows_no_confounding_when_selection_is_disabled(small_store_path):
    result = run_dgp("generate", OBS, "--seeds", 0, "--set", "selection_strength=0", "--json")
    card = (Path(result.json[0]["path"]) / "data_card.md").read_text()
    assert "X → y, d → y." in card
    assert "X → d" not in card
    assert "adversely" not in card
