"""Finds the one rigid transform that lays the recently seen slots onto a map, and rejects an ambiguous result.

Scores are approximate log-likelihood ratios against the hypothesis that the slots are not in the map.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from park_core.arrays import Floats, Indices, Mask
from park_core.planar import PlanarPose, Points, fit_rigid_transforms, wrap_angle
from park_core.slot import FLOOR_TOLERANCE_M
from park_perception.localisation.loop_closure.slot_table import SlotTable

SEED_COUNT = 8  # query slots that are paired with every map slot
GLOBAL_SEED_COUNT = 4
MAX_QUERIES_PER_STEP = 4000  # hypotheses times query slots, between two yields
SAME_HYPOTHESIS_M = 1.2  # half the width of a slot
SAME_HYPOTHESIS_RAD = 0.2
MAX_WIDTH_DIFFERENCE_M = 0.5
REFINEMENT_GATES_M = 1.1, 0.7
REFINEMENT_RANGE_M = 10.0  # from the vehicle; farther slots weigh less in the fit
FIT_SIGMA_M = 0.15  # of a group of slots, whose distortion does not average out
INLIER_TOLERANCE_M = 0.4
INLIER_TOLERANCE_PER_M = 0.01  # of distance from the vehicle, since the query drifts too
CONFLICT_RANGE_M = 2.0  # an unmatched slot this near a mapped one overlaps it
MAPPED_RANGE_M = 5.0  # an unmatched slot this near a mapped one should have been mapped too
INLIER_SCORE = 1.5
CONFLICT_SCORE = -2.5
UNMAPPED_SCORE = -0.1  # small, because a loop closes at the edge of the map
GLOBAL_UNMAPPED_SCORE = -1.5
STATE_AGREEMENT = 0.93  # the probability that two passes give the same state, if no car has moved
STATE_LIFETIME_S = 3600.0
PRIOR_DEGREES_OF_FREEDOM = 8.0
MAX_PRIOR_SIGMAS = 4.0
SEARCH_SIGMAS = 6.0
MIN_INLIER_COUNT = 3
MIN_SCORE = 0.5
MIN_GLOBAL_SCORE = 14.0
MIN_MARGIN = 6.0
MIN_GLOBAL_MARGIN = 7.0
MAX_RIVALS = 50
MIN_PERIODIC_INLIER_SHARE = 0.5  # of the best hypothesis's inliers
MAX_PERIODIC_CONFLICT_SHARE = 0.1
MIN_PERIODIC_STATE_SCORE = 3.0  # where the geometry repeats, the states must confirm a match
MIN_INLIER_SHARE = 0.8  # of the query slots that overlap a mapped one


class PosePrior(NamedTuple):
    """The expected transform from the query's frame to the map's, and its uncertainty at the vehicle."""

    transform: PlanarPose
    position_sigma_m: float
    yaw_sigma_rad: float


class Match(NamedTuple):
    """An accepted alignment."""

    transform: PlanarPose  # from the query's frame to the map's
    yaw_sigma_rad: float
    height_offset_m: float
    keyframe_number: int  # of the matched map slot nearest to the vehicle


class _Hypotheses(NamedTuple):
    rotations: Points  # (H,)
    positions: Points  # (H,): of the vehicle in the map
    height_offsets_m: Floats  # (H,)


class SlotMatcher:
    """One search of `query` in `reference`. Without a `prior` it covers the whole map and all floors."""

    def __init__(self, query: SlotTable, reference: SlotTable, position: complex, prior: PosePrior | None) -> None:
        """`position` is the vehicle's, in the query's frame."""
        self._query = query
        self._reference = reference
        self._position = position
        self._prior = prior
        self._unmapped_score = UNMAPPED_SCORE if prior else GLOBAL_UNMAPPED_SCORE
        self._entrances = query.entrances - position
        self._midpoints = query.midpoints - position
        self._ranges_m = np.abs(self._midpoints)
        self._fit_weights = 1 / (1 + (self._ranges_m / REFINEMENT_RANGE_M) ** 2)
        midpoints = reference.midpoints
        self._tree = cKDTree(np.column_stack([midpoints.real, midpoints.imag, reference.heights_m]))

    def search_match(self, has_height_offset: bool) -> Generator[None, None, Match | None]:
        """Return the best alignment if it is both good and unique. Yield between batches of bounded cost.

        `has_height_offset`: the query's heights have an unknown offset from the map's.
        """
        seeds = self._generate_hypotheses(has_height_offset)
        batch_size = max(1, MAX_QUERIES_PER_STEP // len(self._query))
        batches, scores = [], []
        for start in range(0, len(seeds.positions), batch_size):
            if start:
                yield
            batches.append(self._refine_hypotheses(_select_hypotheses(seeds, slice(start, start + batch_size))))
            scores.append(self._score_hypotheses(batches[-1]))
        if not batches:
            return None
        return self._select_match(_Hypotheses(*map(np.concatenate, zip(*batches, strict=True))), np.concatenate(scores))

    def _generate_hypotheses(self, has_height_offset: bool) -> _Hypotheses:
        """Pair each of the query slots nearest to the vehicle with each map slot of the same width."""
        seeds = np.argsort(self._ranges_m)[: SEED_COUNT if self._prior else GLOBAL_SEED_COUNT]
        spans, reference_spans = np.diff(self._entrances[seeds]), np.diff(self._reference.entrances).T
        angles: Floats = np.angle(reference_spans * spans.conj())
        rotations: Points = np.exp(1j * angles)
        positions = self._reference.midpoints - rotations * self._midpoints[seeds, None]
        height_offsets_m = self._reference.heights_m - self._query.heights_m[seeds, None]
        is_possible = abs(abs(spans) - abs(reference_spans)) < MAX_WIDTH_DIFFERENCE_M
        if not has_height_offset:
            is_possible &= np.abs(height_offsets_m) < FLOOR_TOLERANCE_M
        if self._prior:
            is_possible &= self._measure_prior_sigmas(rotations, positions, tolerance_factor=1.0) < SEARCH_SIGMAS
        hypotheses = _Hypotheses(rotations[is_possible], positions[is_possible], height_offsets_m[is_possible])
        cells = np.column_stack(
            [
                hypotheses.positions.real / SAME_HYPOTHESIS_M,
                hypotheses.positions.imag / SAME_HYPOTHESIS_M,
                np.angle(hypotheses.rotations) / SAME_HYPOTHESIS_RAD,
                hypotheses.height_offsets_m / FLOOR_TOLERANCE_M,
            ]
        )
        return _select_hypotheses(hypotheses, np.unique(cells.round().astype(int), axis=0, return_index=True)[1])

    def _refine_hypotheses(self, hypotheses: _Hypotheses) -> _Hypotheses:
        """Iterative closest point, with a narrowing gate."""
        for gate_m in REFINEMENT_GATES_M:
            nearest, _, errors_m = self._find_nearest_slots(hypotheses)
            weights = np.maximum(0.0, 1 - errors_m / gate_m) * self._fit_weights
            targets = self._reference.entrances[nearest].reshape(len(nearest), -1)
            rotations, positions = fit_rigid_transforms(self._entrances.ravel(), targets, weights.repeat(2, axis=1))
            has_inliers = weights.any(axis=1)
            hypotheses = hypotheses._replace(
                rotations=np.where(has_inliers, rotations, hypotheses.rotations),
                positions=np.where(has_inliers, positions, hypotheses.positions),
            )
        return hypotheses

    def _find_nearest_slots(self, hypotheses: _Hypotheses) -> tuple[Indices, Floats, Floats]:
        """Return the nearest map slot, the distance between midpoints and the larger corner error, each (H, Q)."""
        entrances = hypotheses.rotations[:, None, None] * self._entrances + hypotheses.positions[:, None, None]
        midpoints = entrances.mean(axis=-1)
        heights_m = hypotheses.height_offsets_m[:, None] + self._query.heights_m
        points = np.stack([midpoints.real, midpoints.imag, heights_m], axis=-1)
        distances_m, nearest = self._tree.query(points, distance_upper_bound=MAPPED_RANGE_M)
        nearest = np.minimum(nearest, len(self._reference) - 1)
        is_on_floor = np.abs(self._reference.heights_m[nearest] - heights_m) < FLOOR_TOLERANCE_M
        errors_m = np.abs(entrances - self._reference.entrances[nearest]).max(axis=-1)
        return nearest, np.where(is_on_floor, distances_m, np.inf), np.where(is_on_floor, errors_m, np.inf)

    def _classify_slots(self, hypotheses: _Hypotheses) -> tuple[Indices, Mask, Floats]:
        """Return the nearest map slot, whether it matches, and the geometric score, each (H, Q)."""
        nearest, distances_m, errors_m = self._find_nearest_slots(hypotheses)
        relative_errors = errors_m / (INLIER_TOLERANCE_M + INLIER_TOLERANCE_PER_M * self._ranges_m)
        is_inlier = relative_errors < 1
        scores = np.select(
            [is_inlier, distances_m < CONFLICT_RANGE_M, distances_m < MAPPED_RANGE_M],
            [INLIER_SCORE - relative_errors**2, CONFLICT_SCORE, self._unmapped_score],
        )
        return nearest, is_inlier, scores

    def _score_hypotheses(self, hypotheses: _Hypotheses) -> Floats:
        nearest, is_inlier, scores = self._classify_slots(hypotheses)
        totals = scores.sum(axis=1) + self._score_states(nearest, is_inlier)
        if self._prior:
            sigmas = self._measure_prior_sigmas(hypotheses.rotations, hypotheses.positions, tolerance_factor=0.3)
            totals -= (PRIOR_DEGREES_OF_FREEDOM + 3) / 2 * np.log1p(sigmas**2 / PRIOR_DEGREES_OF_FREEDOM)
        return np.asarray(totals)

    def _score_states(self, nearest: Indices, is_inlier: Mask) -> Floats:
        """Score a mixture of two cases: the map's states still hold, or they say nothing any more."""
        signs = self._reference.state_signs
        vacant_share = (np.count_nonzero(signs > 0) + 2) / (np.count_nonzero(signs) + 4)
        chances = np.where(self._query.state_signs > 0, vacant_share, 1 - vacant_share)
        chances = chances * STATE_AGREEMENT + (1 - chances) * (1 - STATE_AGREEMENT)
        agreements = signs[nearest] * self._query.state_signs * is_inlier
        likelihoods = np.where(agreements > 0, STATE_AGREEMENT, 1 - STATE_AGREEMENT)
        evidence = (np.log(likelihoods / chances) * (agreements != 0)).sum(axis=1)
        ages_s = np.abs(self._query.state_times_s - self._reference.state_times_s[nearest])
        mean_ages_s = (ages_s * is_inlier).sum(axis=1) / np.maximum(is_inlier.sum(axis=1), 1)
        turnover = np.clip((mean_ages_s / STATE_LIFETIME_S) ** 2, 1e-3, 0.7)
        unchanged: Floats = np.log1p(-turnover) + evidence
        changed: Floats = np.log(turnover)
        return np.asarray(np.logaddexp(unchanged, changed))

    def _measure_prior_sigmas(self, rotations: Points, positions: Points, tolerance_factor: float) -> Floats:
        """Return the Mahalanobis distance from the prior, widened by a share of a hypothesis's own error."""
        assert self._prior
        transform, position_sigma_m, yaw_sigma_rad = self._prior
        shifts_m = np.abs(positions - transform.position - transform.rotation * self._position)
        yaws = np.angle(rotations / transform.rotation)
        position_sigma_m = math.hypot(position_sigma_m, tolerance_factor * INLIER_TOLERANCE_M)
        yaw_sigma_rad = math.hypot(yaw_sigma_rad, tolerance_factor * 0.03)
        distances = np.hypot(shifts_m / position_sigma_m, yaws / yaw_sigma_rad)
        return np.asarray(distances)

    def _select_match(self, hypotheses: _Hypotheses, scores: Floats) -> Match | None:
        best = _select_hypotheses(hypotheses, np.array([scores.argmax()]))
        is_rival = (
            (np.abs(hypotheses.positions - best.positions) > SAME_HYPOTHESIS_M)
            | (np.abs(hypotheses.rotations - best.rotations) > SAME_HYPOTHESIS_RAD)
            | (np.abs(hypotheses.height_offsets_m - best.height_offsets_m) > FLOOR_TOLERANCE_M)
        )
        min_score, min_margin = MIN_GLOBAL_SCORE, MIN_GLOBAL_MARGIN
        if self._prior:
            if self._measure_prior_sigmas(best.rotations, best.positions, tolerance_factor=0.3)[0] > MAX_PRIOR_SIGMAS:
                return None
            # A wider prior admits more chance alignments, so it needs more evidence.
            min_score = MIN_SCORE + math.log1p((self._prior.position_sigma_m / INLIER_TOLERANCE_M) ** 2) / 2
            min_margin = MIN_MARGIN
        if scores.max() < max(min_score, float(scores[is_rival].max(initial=-np.inf)) + min_margin):
            return None
        nearest, is_inlier, slot_scores = (table[0] for table in self._classify_slots(best))
        overlap_count = int(np.count_nonzero(is_inlier | (slot_scores == CONFLICT_SCORE)))
        if is_inlier.sum() < max(MIN_INLIER_COUNT, MIN_INLIER_SHARE * overlap_count):
            return None
        if self._prior is None and self._score_states(nearest[None], is_inlier[None])[0] < MIN_PERIODIC_STATE_SCORE:
            rivals = _select_hypotheses(
                hypotheses, np.flatnonzero(is_rival)[np.argsort(-scores[is_rival])[:MAX_RIVALS]]
            )
            if self._is_periodic(rivals, int(is_inlier.sum())):
                return None
        return self._build_match(best, nearest, is_inlier)

    def _is_periodic(self, rivals: _Hypotheses, inlier_count: int) -> bool:
        """Return whether a rival fits wherever it overlaps the map. An unmapped aisle could then fit as well."""
        _, is_inlier, scores = self._classify_slots(rivals)
        counts = is_inlier.sum(axis=1)
        conflict_counts = (scores == CONFLICT_SCORE).sum(axis=1)
        is_consistent = conflict_counts <= MAX_PERIODIC_CONFLICT_SHARE * counts
        return bool((is_consistent & (counts >= MIN_PERIODIC_INLIER_SHARE * inlier_count)).any())

    def _build_match(self, best: _Hypotheses, nearest: Indices, is_inlier: Mask) -> Match:
        """Fuse the rotation with the prior's, since a few adjacent slots determine it poorly."""
        weights = self._fit_weights * is_inlier
        centroid = complex(np.average(self._midpoints, weights=weights))
        spread_m = math.sqrt(np.average(np.abs(self._midpoints - centroid) ** 2, weights=weights))
        yaw_sigma_rad = FIT_SIGMA_M / max(spread_m, FIT_SIGMA_M)
        yaw = float(np.angle(best.rotations[0]))
        if self._prior:
            gain = self._prior.yaw_sigma_rad**2 / (self._prior.yaw_sigma_rad**2 + yaw_sigma_rad**2)
            yaw = self._prior.transform.yaw + gain * wrap_angle(yaw - self._prior.transform.yaw)
            yaw_sigma_rad *= math.sqrt(gain)
        target = complex(best.positions[0] + best.rotations[0] * centroid)
        transform = PlanarPose(target, yaw) @ PlanarPose(-self._position - centroid)
        height_offset_m = float(np.median((self._reference.heights_m[nearest] - self._query.heights_m)[is_inlier]))
        anchor = nearest[np.where(is_inlier, self._ranges_m, np.inf).argmin()]
        return Match(transform, yaw_sigma_rad, height_offset_m, int(self._reference.keyframe_numbers[anchor]))


def _select_hypotheses(hypotheses: _Hypotheses, rows: slice | Indices) -> _Hypotheses:
    return _Hypotheses(hypotheses.rotations[rows], hypotheses.positions[rows], hypotheses.height_offsets_m[rows])
