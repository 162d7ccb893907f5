import pytest

from asbm.bridges.schedules import ScheduleSettings
from asbm.training.budget import Budget, Position
from asbm.training.settings import TrainSettings


@pytest.mark.parametrize(("power", "halfway"), [(1, 0.5), (2, 0.25)])
def test_the_rate_holds_and_then_falls_to_zero(power, halfway):
    budget = Budget(
        ScheduleSettings(), TrainSettings(steps=100, cooldown=0.8, cooldown_power=power)
    )
    factors = [budget.rate_factor(Position(step)) for step in (0, 20, 60, 100)]
    assert factors == pytest.approx([1, 1, halfway, 0])


def test_a_budget_of_minutes_expects_the_steps_that_its_pace_leaves_time_for():
    position = Position(step=10, seconds=100)
    minutes, steps = (
        Budget(ScheduleSettings(), TrainSettings(**x)) for x in ({"minutes": 5}, {"steps": 70})
    )
    assert minutes.expected_steps(position, pace=2) == 110
    assert steps.expected_steps(position, pace=2) == 70
