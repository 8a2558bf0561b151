"""A lifecycle node whose subscriptions and timers run only while it is active, and cannot end the process."""

import time
from collections.abc import Callable, Collection
from copy import copy
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.publisher import Publisher
from rclpy.qos import QoSPolicyKind, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription
from rclpy.timer import Timer

from park_core.settings import QosPolicies
from park_pipeline.diagnostics import RecentErrors
from park_ros.conversions import Message

QOS_OPTIONS = QoSOverridingOptions([QoSPolicyKind[name.upper()] for name in QosPolicies.model_fields])


class ManagedSubscription:
    """A subscription that exists in DDS only between `open` and `close`, so that nothing is sent to it otherwise."""

    def __init__(self, node: LifecycleNode, subscribe: Callable[[], Subscription]) -> None:
        self._node = node
        self._subscribe = subscribe
        self._subscription: Subscription | None = None

    def open(self) -> None:
        """Subscribe, unless that has been done."""
        self._subscription = self._subscription or self._subscribe()

    def close(self) -> None:
        """Unsubscribe, and discard the queued messages."""
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None


class ManagedNode(LifecycleNode):
    """Loads everything in its constructor, so `configure` and `cleanup` only change the state.

    Every state but `active` is standby. Publishers and services exist in all states.
    """

    def __init__(self, name: str, namespace: str) -> None:
        self.is_active = False
        self.recent_errors = RecentErrors()
        self._managed_subscriptions: list[ManagedSubscription] = []
        self._managed_timers: list[Timer] = []
        super().__init__(name, namespace=namespace)
        # rclpy's callback raises for a transition id that is invalid in the current state, which would end the process.
        service = self._service_change_state
        service.callback = partial(self._change_state, service.callback)

    def on_activity_change(self) -> None:
        """React to a new value of `is_active`. Subscriptions and timers have been started or stopped already."""

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Start the subscriptions and timers. If that fails, stay inactive."""
        try:
            self._set_active(True)
        except Exception as error:  # rclpy would discard it
            self.report_error("cannot activate", error)
            self._set_active(False)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Stop the subscriptions and timers."""
        self.guard_callback("cannot deactivate", self._set_active)(False)
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def report_error(self, context: str, error: Exception) -> None:
        """Show `error` in the diagnostics for a few seconds. `context` says what failed."""
        self.recent_errors.add_error(context, error, time.monotonic())

    def guard_callback[**Arguments](
        self, context: str, callback: Callable[Arguments, None]
    ) -> Callable[Arguments, None]:
        """Return `callback`, changed to report its exceptions under `context` instead of raising them."""

        def run_guarded(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
            try:
                callback(*arguments, **options)
            except Exception as error:
                self.report_error(context, error)

        return run_guarded

    def create_steady_timer(self, period_s: float, callback: Callable[[], None], in_standby: bool = False) -> None:
        """Call `callback`, guarded, while the node is active, or always with `in_standby`.

        The timer uses the steady clock, which also runs while a bag is paused or has ended.
        """
        guarded = self.guard_callback(f"timer {getattr(callback, '__name__', 'callback')} failed", callback)

        def on_timer() -> None:
            if in_standby or self.is_active:  # an event may have been queued before the timer was cancelled
                guarded()

        clock = Clock(clock_type=ClockType.STEADY_TIME)
        timer = self.create_timer(period_s, on_timer, clock=clock, autostart=in_standby or self.is_active)
        if not in_standby:
            self._managed_timers.append(timer)

    def create_guarded_subscription(
        self,
        message_type: type,
        topic: str,
        callback: Callable[[Message], None],
        profile: QoSProfile,
        raw: bool = False,
        is_overridable: bool = True,
    ) -> ManagedSubscription:
        """Subscribe to `topic` while the node is active. A message for which `callback` raises is skipped and reported.

        If `is_overridable`, the parameters under `qos_overrides` apply to `profile`.
        """
        guarded = self.guard_callback(f"skipped a message on {topic}", callback)
        subscribe = partial(
            self.create_subscription,
            message_type,
            topic,
            lambda message: guarded(message),  # rclpy inspects the signature, to decide whether to pass metadata too
            copy(profile),  # rclpy writes the overrides into it
            raw=raw,
            qos_overriding_options=QOS_OPTIONS if is_overridable else None,
        )
        subscription = ManagedSubscription(self, subscribe)
        if self.is_active:
            subscription.open()
        self._managed_subscriptions.append(subscription)
        return subscription

    def destroy_subscription(self, subscription: Subscription | ManagedSubscription) -> bool:
        """Destroy a subscription of either kind."""
        if not isinstance(subscription, ManagedSubscription):
            return bool(super().destroy_subscription(subscription))
        self._managed_subscriptions.remove(subscription)
        subscription.close()
        return True

    def create_publisher(self, message_type: type, topic: str, profile: QoSProfile, **options: Any) -> Publisher:
        """Create a publisher to whose `profile` the parameters under `qos_overrides` apply."""
        if topic != "/parameter_events":  # rclpy creates it before parameters can be declared
            options["qos_overriding_options"] = QOS_OPTIONS
        return super().create_publisher(message_type, topic, copy(profile), **options)

    def list_entities(self) -> list[Any]:
        """Return the node's publishers, guarded subscriptions, timers and services."""
        return [*self.publishers, *self._managed_subscriptions, *self.timers, *self.services]

    def destroy_entities_except(self, retained: Collection[Any]) -> None:
        """Destroy all that has been created since `list_entities` returned `retained`."""
        for entities, destroy in (
            (self.timers, self.destroy_timer),
            (self._managed_subscriptions, self.destroy_subscription),
            (self.services, self.destroy_service),
            (self.publishers, self.destroy_publisher),
        ):
            for entity in [entity for entity in entities if entity not in retained]:
                destroy(entity)
        self._managed_timers = [timer for timer in self._managed_timers if timer in retained]

    def _set_active(self, is_active: bool) -> None:
        if is_active == self.is_active:
            return
        self.is_active = is_active
        if is_active:
            for subscription in self._managed_subscriptions:
                subscription.open()
            for timer in self._managed_timers:
                timer.reset()
        else:
            for subscription in self._managed_subscriptions:
                subscription.close()
            for timer in self._managed_timers:
                timer.cancel()
        self.on_activity_change()

    def _change_state(
        self, change_state: Callable[[Message, Message], Message], request: Message, response: Message
    ) -> Message:
        try:
            change_state(request, response)
        except RuntimeError:  # rcl has logged the cause
            response.success = False
        self.get_logger().info("active" if self.is_active else "in standby")
        return response
