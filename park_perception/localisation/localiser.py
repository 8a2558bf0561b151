"""Holds each view until its pose is known, and places it in the layer's frame. docs/localisation.md has the method."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from park_core.arrays import NS_PER_S
from park_core.correction import Correction
from park_core.planar import PlanarPose
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation
from park_core.transform_buffer import MissingTransformError, TransformBuffer
from park_perception.localisation.consistency import ConsistencyMonitor
from park_perception.localisation.external import ExternalLocaliser
from park_perception.localisation.frames import LOCAL_FRAME_SUFFIX, PoseFrames, select_frames
from park_perception.localisation.loop_closure.back_end import BackEnd
from park_perception.localisation.schedule import BackgroundSchedule
from park_perception.localisation.tracking.calibration import Calibration
from park_perception.localisation.tracking.front_end import FrontEnd
from park_perception.slot_map import SlotMap

MAX_PENDING_OBSERVATIONS = 128
POSE_TIMEOUT_NS = NS_PER_S  # beyond the latency; a shorter wait for a pose is normal
MAX_LATENCY_ERROR_M = 0.5  # a car that is farther off the center of its slot reaches into the next one


class PoseEstimate(NamedTuple):
    """The vehicle's pose in the layer's `frame`, and the transform that makes tf agree with it."""

    stamp_ns: int
    frame: str
    pose: Pose
    position_sigma_m: float
    yaw_sigma_rad: float
    root_frame: str  # of the vehicle's tf tree, usually odom. No transform has it as its child
    root_pose: Pose  # in `frame`


class Localiser:
    """Estimates the vehicle's pose from odometry and slots, or follows the user's localiser where tf has one."""

    def __init__(self, settings: Settings, transforms: TransformBuffer, slot_map: SlotMap | None = None) -> None:
        """`slot_map` holds the stored site, and is only read."""
        self.map = slot_map or SlotMap(settings.mapper)
        self.frame = settings.frames.map  # of the layer
        self.unmapped = 0  # views whose pose has not come
        self.problem = ""  # why views get no pose
        self.front_end = FrontEnd(settings.localisation)
        self.back_end = BackEnd(self.front_end, [track for track in self.map.tracks.by_id.values() if track.confirmed])
        self._settings = settings
        self._transforms = transforms
        self._external = ExternalLocaliser(settings.vehicle)
        self._monitor = ConsistencyMonitor(self.map)
        self._pending: deque[Observation] = deque(maxlen=MAX_PENDING_OBSERVATIONS)
        self._waiting_since_ns: int | None = None
        self._frames: PoseFrames | None = None  # of the latest view
        self._early_hint: Callable[[PlanarPose], None] | None = None  # takes the first view's pose
        self._odometry_frames = ("", "")
        self._restart_count = transforms.restarts
        self._is_restarted = False
        self._pose = Pose.planar()  # at the exposure of the latest tracked view
        self._external_from_odom = Pose.planar()
        self._stamp_ns = 0
        self._latency_error_m = 0.0
        self._schedule = BackgroundSchedule()

    @property
    def follows_external_pose(self) -> bool:
        """Whether the layer's frame comes from tf, and is not this localiser's own estimate."""
        return self._frames is not None and bool(self._frames.external)

    @property
    def warnings(self) -> list[str]:
        """Why the layer is incomplete or not trusted at present."""
        warnings = [self.problem, self._monitor.warning]
        if self._frames and not self._frames.external and self.back_end.is_relocalising:
            warnings.append(
                f"the pose in the stored site is unknown, so slots are in '{self.frame}' and are neither stored nor "
                "shared; drive past more slots, or publish /initialpose"
            )
        if self._latency_error_m > MAX_LATENCY_ERROR_M:
            warnings.append(
                f"the images' latency is not known yet, so the pose may be {self._latency_error_m:.1f} m off, above "
                f"the limit of {MAX_LATENCY_ERROR_M} m, and no slot nearby is vacant; change speed, or set "
                "localisation.latency_s"
            )
        return [warning for warning in warnings if warning]

    def get_calibration(self) -> Calibration:
        """Return the latency, and the calibration of the odometry and the view, as estimated so far."""
        return self.front_end.get_calibration()

    def get_figures(self) -> dict[str, float]:
        """Return the values for diagnostics."""
        calibration = self.get_calibration()
        figures = calibration.to_figures()
        figures["image_latency_s"] = figures.pop("latency_s")
        figures["image_latency_known"] = int("latency_s" in calibration.observed_names)
        return figures | {"loop_closures": self.back_end.closure_count, "views_without_pose": self.unmapped}

    def get_pose_estimate(self) -> PoseEstimate | None:
        """Return the pose at the newest odometry, or None unless this localiser is the source of the layer's frame."""
        stamp_ns = self.front_end.sampled_until_ns
        if self._frames is None or self._frames.external or stamp_ns is None:
            return None
        base = self._frames.base
        if select_frames(self._settings, self._transforms, base) != self._frames:
            return None
        pose, root = self.get_pose(stamp_ns), self._transforms.get_root(base)
        root_pose = pose @ self._transforms.lookup_transform(base, root, stamp_ns)
        return PoseEstimate(stamp_ns, self.frame, pose, *self.back_end.get_sigmas(), root, root_pose)

    def add_observation(self, observation: Observation) -> None:
        """Queue `observation`, which is in the vehicle's frame."""
        self._pending.append(observation)
        self.unmapped += 1

    def pop_localised_observations(self, now_ns: int) -> Iterator[tuple[Observation, Correction]]:
        """Yield each queued view whose pose has come, in the layer's frame, with the correction to apply before it.

        The caller must apply and fuse each pair before it takes the next. Call this after every pose message too.
        """
        if not self._pending and self._frames:
            self._read_odometry(self._frames.base)
        skipped_count = 0
        blocked_ns = math.inf  # a view with this stamp, and so each later one, waits for odometry
        for observation in list(self._pending):
            if observation.stamp_ns >= blocked_ns:
                skipped_count += 1
                continue
            try:
                localised = self._localise_observation(observation)
            except MissingTransformError as error:
                if not skipped_count:
                    self._record_wait(now_ns, error)
                if self.front_end.is_ahead_of_odometry(observation.stamp_ns):
                    blocked_ns = observation.stamp_ns
                skipped_count += 1
                continue
            # A later view has its pose, so the skipped ones will never get theirs.
            for _ in range(skipped_count + 1):
                self._pending.popleft()
            skipped_count = 0
            self.unmapped -= 1
            self.problem = ""
            self._waiting_since_ns = None
            yield localised

    def get_pose(self, stamp_ns: int) -> Pose:
        """Return the vehicle's pose in the layer's frame at `stamp_ns` on the pose source's clock, as known now.

        Raise `MissingTransformError` if odometry does not cover that time.
        """
        frames = self._get_latest_frames()
        odometry_pose = self._transforms.lookup_transform(frames.odom, frames.base, stamp_ns)
        if frames.external:
            return self._external_from_odom @ odometry_pose
        return self._compute_correction(self.front_end.extrapolate_pose(stamp_ns), odometry_pose) @ odometry_pose

    def get_frame_pose(self, frame: str, stamp_ns: int | None = None) -> Pose:
        """Return the pose of the tf frame `frame` in the layer's frame, at `stamp_ns` or by the latest transforms."""
        if frame == self.frame or self._frames is None:
            return self._transforms.lookup_transform(self.frame, frame, stamp_ns)
        if self._frames.external:
            if self._frames.odom not in (frame, *self._transforms.get_moving_parents(frame)):
                return self._transforms.lookup_transform(self.frame, frame)
            return self._external_from_odom @ self._transforms.lookup_transform(self._frames.odom, frame, stamp_ns)
        if stamp_ns is None or not self._transforms.get_moving_parents(frame):
            stamp_ns = self.front_end.sampled_until_ns or self._stamp_ns
        return self.get_pose(stamp_ns) @ self._transforms.lookup_transform(self._frames.base, frame, stamp_ns)

    def set_initial_pose(self, pose: Pose, position_sigma_m: float, yaw_sigma_rad: float) -> None:
        """Take `pose`, the vehicle's present pose in `frames.map`, as a hint for relocalisation."""
        set_hint = partial(self.back_end.set_hint, PlanarPose.from_pose(pose), position_sigma_m, yaw_sigma_rad)
        if self._frames is None:
            self._early_hint = set_hint
        else:
            set_hint(self.front_end.extrapolate_pose(self.front_end.sampled_until_ns or self._stamp_ns))

    def _get_latest_frames(self) -> PoseFrames:
        if self._frames is None:
            raise MissingTransformError("no view has been localised yet")
        return self._frames

    def _record_wait(self, now_ns: int, error: MissingTransformError) -> None:
        if self._waiting_since_ns is None:
            self._waiting_since_ns = now_ns
        timeout_ns = POSE_TIMEOUT_NS + max(0.0, -self.front_end.latency.latency_s) * NS_PER_S
        if self._frames is None or abs(now_ns - self._waiting_since_ns) > timeout_ns:
            self.problem = f"no pose for a view: {error}"

    def _read_odometry(self, base: str) -> PoseFrames:
        frames = select_frames(self._settings, self._transforms, base)
        if self._restart_count != self._transforms.restarts:
            self._restart_count = self._transforms.restarts
            if max(self._transforms.get_stamps(base), default=0) < (self.front_end.sampled_until_ns or 0):
                self._is_restarted = self._frames is not None
                self.front_end.reset_odometry()
        if self._odometry_frames != (frames.odom, base):
            self._odometry_frames = frames.odom, base
            self.front_end.reset_odometry()
        self.front_end.read_odometry(self._transforms, frames.odom, base, is_complete=False)
        return frames

    def _localise_observation(self, observation: Observation) -> tuple[Observation, Correction]:
        """Raise `MissingTransformError`, before any estimate changes, unless the view's poses have come."""
        frames, stamp_ns = self._read_odometry(observation.frame), observation.stamp_ns
        if self._frames is None and not frames.external:
            self.front_end.latency.set_initial_latency(self.map.latency_s or 0.0)
        external_from_odom = self._external_from_odom
        if frames.external:
            external_from_odom = self._transforms.lookup_transform(frames.external, frames.odom)
        exposure_ns = stamp_ns - round(self.front_end.latency.latency_s * NS_PER_S)
        if stamp_ns > max(exposure_ns, self.front_end.sampled_until_ns or stamp_ns):
            self._transforms.lookup_transform(frames.odom, frames.base, stamp_ns)
        odometry_pose = self._transforms.lookup_transform(frames.odom, frames.base, exposure_ns)

        if max(stamp_ns, exposure_ns) > (self.front_end.sampled_until_ns or 0):
            self.front_end.read_odometry(self._transforms, frames.odom, frames.base, is_complete=True)
        observation = self.front_end.view_calibrator.correct_observation(observation)
        if self._frames is None:
            # The map frame of an empty site starts out equal to the odometry's.
            self.front_end.smoother.reset_pose(PlanarPose.from_pose(odometry_pose))
            if self._early_hint:
                self._early_hint(self.front_end.smoother.pose)
        elif self._is_restarted and not frames.external:
            self.back_end.restart_drive()
        previous_pose = self.front_end.smoother.pose
        is_tracked = frames.odom == frames.base or self.front_end.track_view(observation, frames != self._frames)
        is_background_step = is_tracked and self._schedule.count_view(stamp_ns, self._is_restarted or not self._frames)
        if frames.external:
            pose = external_from_odom @ odometry_pose
            motion = previous_pose.compute_motion(self.front_end.smoother.pose)
            correction = self._follow_external_pose(frames, stamp_ns, pose, odometry_pose, motion)
            correction = self._external.follow_latency(stamp_ns, exposure_ns, pose, correction)
            self._external_from_odom = external_from_odom
            self.frame = frames.external
        else:
            pose, correction = self._estimate_pose(observation, odometry_pose, is_tracked, is_background_step)
        self._frames = frames
        self._is_restarted = False
        if is_tracked:
            self._pose = pose
            self._stamp_ns = stamp_ns

        localised = observation.transformed(pose, self.frame)
        if frames.odom not in (self.frame, frames.base):
            localised = replace(localised, odom_frame=frames.odom, odom_viewpoint=odometry_pose @ observation.viewpoint)
        self._latency_error_m = 0.0 if frames.external else self.front_end.compute_latency_error()
        if self._latency_error_m > MAX_LATENCY_ERROR_M:
            correction = replace(correction, uncertain_position=localised.footprint.mean(axis=0))
        if is_background_step:
            self._external.update_scale(pose, odometry_pose)
            reference_scale = self._external.odometry_scale if frames.external else None
            scale_factor = self.front_end.update_calibration(observation, reference_scale, bool(frames.external))
            if scale_factor != 1.0 and not frames.external:
                self.back_end.discard_slots()
                return replace(localised, sightings=()), replace(correction, discards_new_slots=True)
        return self._monitor.check_observation(localised, correction, is_background_step)

    def _estimate_pose(
        self, observation: Observation, odometry_pose: Pose, is_tracked: bool, is_background_step: bool
    ) -> tuple[Pose, Correction]:
        back_end, correction = self.back_end, Correction()
        if is_background_step:
            height_m = odometry_pose.position[2] + back_end.height_offset_m - self._settings.vehicle.base_height_m
            correction = back_end.run_step(observation.stamp_ns, float(height_m))
        planar_pose = self.front_end.smoother.pose
        if not is_tracked:
            latency_ns = round(self.front_end.latency.latency_s * NS_PER_S)
            planar_pose = self.front_end.extrapolate_pose(observation.stamp_ns - latency_ns)
        # Without a stored site, nothing relates this frame to that of a hub.
        is_local = back_end.is_relocalising or (self._settings.site.namespace and not back_end.has_stored_site)
        self.frame = self._settings.frames.map + LOCAL_FRAME_SUFFIX if is_local else self._settings.frames.map
        pose = self._compute_correction(planar_pose, odometry_pose) @ odometry_pose
        if is_background_step and self.front_end.latency.is_converged:
            correction = replace(correction, latency_s=self.front_end.latency.latency_s)
        return pose, back_end.restrict_association(correction)

    def _compute_correction(self, planar_pose: PlanarPose, odometry_pose: Pose) -> Pose:
        """Return the level transform that moves `odometry_pose` to `planar_pose`. Roll and pitch stay odometry's."""
        return (planar_pose @ PlanarPose.from_pose(odometry_pose).inverse()).to_pose(self.back_end.height_offset_m)

    def _follow_external_pose(
        self, frames: PoseFrames, stamp_ns: int, pose: Pose, odometry_pose: Pose, motion: PlanarPose
    ) -> Correction:
        """`motion` is the front end's since the previous view."""
        if self._frames is None:
            return Correction()
        if self._is_restarted:
            return self._external.restart_drive(pose)
        if frames != self._frames:
            # Another pose source has taken over.
            if frames.odom != self._frames.odom or not self._frames.external:
                predicted_pose = self._pose @ motion.to_pose()
            else:
                predicted_pose = self._external_from_odom @ odometry_pose
            return Correction.from_transform(pose @ predicted_pose.inverse(), is_relocation=True)
        if frames.odom != frames.external:
            return self._external.detect_jump(stamp_ns, pose, self._external_from_odom @ odometry_pose, is_exact=True)
        previous_exposure_s = self.front_end.convert_stamp(self._stamp_ns) - self.front_end.latency.latency_s
        if stamp_ns > self._stamp_ns and self.front_end.odometry.last_step_s > previous_exposure_s:
            return self._external.detect_jump(stamp_ns, pose, self._pose @ motion.to_pose(), is_exact=False)
        return Correction()
