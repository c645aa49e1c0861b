import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ares

SAMPLE = {"trace": "data/trace.csv", "quotas": "data/quotas.csv"}


def play(env, choose, **start):
    """The sum of the rewards, and the episode's figures."""
    (observation, _), total, is_over = env.reset(**start), 0.0, False
    while not is_over:
        assert observation in env.observation_space
        observation, reward, is_over, _, info = env.step(choose(observation))
        total += reward
    return total, info["figures"]


@pytest.mark.filterwarnings("error")
def test_it_passes_check_env():
    spec = gymnasium.envs.registration.EnvSpec("Scheduling-v0", entry_point="ares:SchedulingEnv")
    check_env(gymnasium.make(spec, jobs=200, **SAMPLE).unwrapped)


@pytest.mark.parametrize("rounds", [{}, {"round": 0}])
@pytest.mark.parametrize("admission", ["first-fit", "strict", "easy", "conservative"])
def test_always_the_oldest_job_is_fcfs(admission, rounds):
    options = {**SAMPLE, **rounds, "until": "16h"}
    env = ares.SchedulingEnv(jobs=None, places=4, admission=admission, **options)
    total, _ = play(env, lambda _: 0)
    fcfs = ares.replay(policies=f"fcfs+{admission}", **options)
    assert env.schedule().drop(columns="policy").equals(fcfs.jobs.drop(columns="policy"))
    assert -total == pytest.approx(fcfs.runs[0]["delay_min"]["mean"])


def test_an_agents_picks_are_the_schedule(burst):
    env = ares.SchedulingEnv(burst, capacity=4, features=["limit"], places=6)
    total, _ = play(env, lambda seen: np.where(seen["action_mask"], seen["jobs"][:, 0], np.inf).argmin())
    assert (list(env.schedule().first_start_s), total) == ([360, 0, 180, 60], -2.5)
    with pytest.raises(ares.AresError, match="reset"):
        env.step(0)


def test_a_seed_picks_the_window_and_rewards_add_up_to_the_mean_delay():
    env, random = ares.SchedulingEnv(jobs=600, **SAMPLE), np.random.default_rng(0)
    firsts = [env.reset(seed=seed)[1]["first"] for seed in (1, 2, 1)]
    assert firsts[0] == firsts[2] != firsts[1]
    total, figures = play(env, lambda _: random.choice(np.flatnonzero(env.action_masks())), options={"first": 900})
    assert len(env.schedule()) == 600 and -total == pytest.approx(figures["delay_min"]["mean"])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(duplicate):
    env = ares.SchedulingEnv("data/trace.csv", capacity=300, jobs=300)
    env.reset(seed=1)
    for _ in range(20):
        env.step(1)
    twin = duplicate(env)
    rewards = [[own.step(2)[1] for _ in range(30)] for own in (twin, env)]
    assert rewards[0] == rewards[1]
    assert any(rewards[0])
    assert twin.reset()[1] == env.reset()[1]
