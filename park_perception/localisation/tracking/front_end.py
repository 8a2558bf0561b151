"""The part of localisation that runs for every view: odometry, latency, the corner tracker and the smoother."""

import math

from park_core.arrays import NS_PER_S
from park_core.planar import PlanarPose
from park_core.settings import Localisation
from park_core.slot import Observation
from park_core.transform_buffer import TransformBuffer
from park_perception.localisation.tracking.calibration import (
    MAX_OFFSET_SIGMA_M,
    MAX_SCALE_SIGMA,
    Calibration,
    ViewCalibrator,
    select_fixed_states,
)
from park_perception.localisation.tracking.latency import LatencyEstimator
from park_perception.localisation.tracking.odometry import MIN_SAMPLE_PERIOD_S, OdometryHistory
from park_perception.localisation.tracking.smoother import FixedLagSmoother, State
from park_perception.localisation.tracking.tracker import CornerTracker

MIN_VIEW_PERIOD_S = 0.11  # views in between take their pose from odometry
VELOCITY_MARGIN_S = 0.3  # on each side of the interval between two views
MAX_OBSERVED_YAW_BIAS_SIGMA_RAD_PER_S = 1e-3
EXTERNAL_CONFIRMATION_S = 5.0  # a fault of the poses resembles a latency until the images have had time to show it
TURN_LEVER_M = 5.0  # converts a rotation of the vehicle into a displacement of the slots around it


class FrontEnd:
    """Tracks the vehicle relative to the slots around it. Its pose drifts slowly, and has no discontinuities."""

    def __init__(self, settings: Localisation) -> None:
        self.odometry = OdometryHistory()
        self.latency = LatencyEstimator(settings.latency_s)
        self.smoother = FixedLagSmoother(select_fixed_states(settings))
        self.tracker = CornerTracker(self.smoother)
        self.view_calibrator = ViewCalibrator(settings, self.smoother)
        self._settings = settings
        self._epoch_ns: int | None = None  # times in seconds count from it, since a float cannot hold a stamp
        self.sampled_until_ns: int | None = None
        self._view_time_s: float | None = None
        self._view_odometry = PlanarPose()  # at the latest view's exposure
        self._velocity = PlanarPose()

    def convert_stamp(self, stamp_ns: int) -> float:
        """Return `stamp_ns` as the time in seconds that `odometry` uses."""
        if self._epoch_ns is None:
            self._epoch_ns = stamp_ns
        return (stamp_ns - self._epoch_ns) / NS_PER_S

    def reset_odometry(self) -> None:
        """Start a new odometry history, after time has run backwards or the odometry's frame has changed."""
        self.odometry = OdometryHistory()
        self.latency.reset_views()
        self.sampled_until_ns = None
        self._view_time_s = None

    def read_odometry(self, transforms: TransformBuffer, odom_frame: str, base_frame: str, is_complete: bool) -> None:
        """Copy new poses from `transforms`, at a limited rate. If `is_complete`, copy the newest in any case."""
        stamps_ns = transforms.get_stamps(base_frame, after_ns=self.sampled_until_ns)
        for stamp_ns in stamps_ns:
            time_s = self.convert_stamp(stamp_ns)
            if time_s - self.odometry.end_s >= MIN_SAMPLE_PERIOD_S or (is_complete and stamp_ns == stamps_ns[-1]):
                pose = transforms.lookup_transform(odom_frame, base_frame, stamp_ns)
                self.odometry.add_sample(time_s, PlanarPose.from_pose(pose))
                self.sampled_until_ns = stamp_ns

    def is_ahead_of_odometry(self, stamp_ns: int) -> bool:
        """Return whether a view with `stamp_ns` needs a pose that is later than all odometry so far."""
        time_s = self.convert_stamp(stamp_ns) - min(self.latency.latency_s, 0.0)
        return time_s > self.odometry.end_s + MIN_SAMPLE_PERIOD_S

    def track_view(self, observation: Observation, is_required: bool) -> bool:
        """Update the smoother with `observation`, in the vehicle's frame, and return True.

        Return False if it is out of order or, unless `is_required`, follows the previous view too closely.
        """
        time_s = self.convert_stamp(observation.stamp_ns)
        if self._view_time_s is not None:
            has_step = self.odometry.last_step_s > self._view_time_s - self.latency.latency_s
            if time_s - self._view_time_s <= (0.0 if is_required or has_step else MIN_VIEW_PERIOD_S):
                return False
        duration_s = 0.0 if self._view_time_s is None else time_s - self._view_time_s
        end_s = time_s - self.latency.latency_s
        start_s = end_s - duration_s
        early_s = max(start_s - VELOCITY_MARGIN_S, self.odometry.start_s)
        late_s = min(end_s + VELOCITY_MARGIN_S, self.odometry.end_s)
        start, end, early, late = self.odometry.interpolate_poses([start_s, end_s, early_s, late_s])
        if duration_s and start_s < self.odometry.start_s:
            start = early = self._view_odometry
            early_s = start_s
        span_s = max(late_s - early_s, MIN_SAMPLE_PERIOD_S)
        direction = PlanarPose(yaw=(start.yaw + end.yaw) / 2).rotation
        self._velocity = PlanarPose(
            (late.position - early.position) / direction / span_s, (late.yaw - early.yaw) / span_s
        )
        motion = start.compute_motion(end)
        self.smoother.predict_motion(motion, self._velocity, duration_s, self.latency.is_converged)
        distance_m = max(abs(self._velocity.position) * min(duration_s, span_s), abs(motion.position) / 2)
        self.latency.add_view(self.tracker.add_view(time_s, observation.sightings, distance_m))
        self._view_time_s = time_s
        self._view_odometry = end
        return True

    def update_calibration(self, observation: Observation, reference_scale: float | None, is_external: bool) -> float:
        """Update the latency, the row prior and the view's calibration. Return the factor applied to its scale.

        `is_external`: slots are placed by the user's poses, so that a wrong latency would displace them.
        """
        self.latency.update_estimate(self.odometry, EXTERNAL_CONFIRMATION_S if is_external else 0.0)
        self.tracker.apply_row_priors()
        factor = self.view_calibrator.update_scale(observation, reference_scale)
        if factor != 1.0:
            self.tracker.reset_landmarks()
        offset = self.view_calibrator.offset
        self.view_calibrator.update_offset()
        if factor != 1.0 or offset != self.view_calibrator.offset:
            self.latency.reset_views()
        return factor

    def extrapolate_pose(self, stamp_ns: int) -> PlanarPose:
        """Return the pose at `stamp_ns` on the odometry's clock: the latest view's pose plus calibrated odometry."""
        if self._view_time_s is None:
            return self.smoother.pose
        time_s = self.convert_stamp(stamp_ns)
        exposure_s = self._view_time_s - self.latency.latency_s
        start, end = self.odometry.interpolate_poses([exposure_s, time_s])
        if exposure_s < self.odometry.start_s:
            start = self._view_odometry
        jitter_s = float(self.smoother.mean[State.JITTER])
        jitter = PlanarPose(-self._velocity.position * jitter_s, -self._velocity.yaw * jitter_s)
        return (
            self.smoother.pose @ jitter @ self.smoother.calibrate_motion(start.compute_motion(end), time_s - exposure_s)
        )

    def compute_latency_error(self) -> float:
        """Return how far, in metres, nearby slots may be displaced from the vehicle because the latency is unknown."""
        if self._settings.latency_s is not None:
            return 0.0
        velocities = self._velocity, self.latency.visual_velocity
        speed_m_per_s = max(math.hypot(abs(position), TURN_LEVER_M * yaw) for position, yaw in velocities)
        return speed_m_per_s * self.latency.max_error_s

    def get_calibration(self) -> Calibration:
        """Return the calibration in use."""
        smoother, settings, view = self.smoother, self._settings, self.view_calibrator
        is_observed = {
            "latency_s": self.latency.is_converged,
            "distance_scale": smoother.get_sigma(State.DISTANCE_SCALE) < MAX_SCALE_SIGMA,
            "yaw_scale": smoother.get_sigma(State.YAW_SCALE) < MAX_SCALE_SIGMA,
            "yaw_bias_deg_per_s": smoother.get_sigma(State.YAW_BIAS) < MAX_OBSERVED_YAW_BIAS_SIGMA_RAD_PER_S,
            "view_scale": view.scale != 1.0,
            "view_offset_m": smoother.get_sigma(State.ORIGIN_X) < MAX_OFFSET_SIGMA_M,
        }
        return Calibration(
            self.latency.latency_s,
            settings.distance_scale or float(smoother.mean[State.DISTANCE_SCALE]),
            float(smoother.mean[State.YAW_SCALE]),
            math.degrees(smoother.mean[State.YAW_BIAS]),
            view.scale,
            (view.offset.real, view.offset.imag),
            frozenset(
                name for name, observed in is_observed.items() if observed or getattr(settings, name) is not None
            ),
        )
