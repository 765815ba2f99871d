import pytest

from probgan_tf.experiments.report import Verdict
from probgan_tf.experiments.synthetic_defaults import SYNTHETIC_DEFAULTS


@pytest.mark.parametrize(
    ("minimax_mode_count", "expected_verdict"), [(10, Verdict.HOLDS), (9, Verdict.FAILS)]
)
def test_report_matches_manual_calculation(minimax_mode_count, expected_verdict):
    hit_distances = {("gan", "ns"): 3, ("probgan_psa", "ns"): 2, ("probgan_psa", "mm"): 9}
    trials = [
        {
            **{"method": method, "objective": objective, "seed": seed},
            **{"hit_ratio": 1, "hit_distance": hit_distance, "inside_share": 0.5},
            **{"cover_error": 1, "cover_error_of_covered": 1},
            "covered_modes": minimax_mode_count if (objective, seed) == ("mm", 2) else 10,
        }
        for seed in (1, 2)
        for (method, objective), hit_distance in hit_distances.items()
    ]
    result = {"settings": {"steps": 1}, "rates": {}, "tuning": [], "trials": trials}
    report = SYNTHETIC_DEFAULTS.build_report(result)
    row = "| `gan` | `ns` | 10, 10 | 50 ± 0 | 1.000 ± 0.000 | 3.0 ± 0.0 | 1.00 ± 0.00 |\n"
    assert row in report.blocks[-1]
    mode_claim, distance_claim = report.claims
    assert mode_claim.verdict == expected_verdict
    assert distance_claim.measurement.endswith("over `ns`: +1.00 [+1.00, +1.00]")
