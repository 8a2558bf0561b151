"""The services that change a vehicle's site, and the topic on which the mapper tells the predictor."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from std_msgs.msg import String
from std_srvs.srv import Trigger
from valet_parking.srv import SwitchSite

from park_core.settings import Settings
from park_pipeline.diagnostics import describe_error
from park_pipeline.site_switch import NO_SITE, SiteSelection
from park_ros.conversions import Message
from park_ros.environment import STATE_DIRECTORY_VARIABLE
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode

SITE_TOPIC = "site_parameters"


class SiteServices:
    """Offers `clear_layer` and `switch_site`. `open_site` must change nothing if it raises."""

    def __init__(self, node: SuiteNode, open_site: Callable[[Settings], None]) -> None:
        """After a restart, this replaces the settings of `node` by those of the site that it had switched to."""
        self._node = node
        self._open_site = open_site
        self._selection = SiteSelection(node.settings, _get_state_path(node))
        if self._selection.overrides:
            node.replace_settings(self._selection.build_settings(node.settings, self._selection.overrides))
        self._publisher = node.create_publisher(String, SITE_TOPIC, qos.LATCHED)
        self._publish_selection()
        node.create_service(Trigger, "clear_layer", self._on_clear_request)
        node.create_service(SwitchSite, "switch_site", self._on_switch_request)

    def _on_clear_request(self, request: Message, response: Message) -> Message:
        outcome = "the layer is cleared"
        if file := self._node.settings.site.file:
            outcome += f"; {file} is closed with all its slots, and nothing is stored until switch_site is called"
        return self._change_site(lambda: self._selection.overrides | NO_SITE, outcome, response)

    def _on_switch_request(self, request: Message, response: Message) -> Message:
        return self._change_site(
            lambda: self._selection.read_overrides(self._node.settings, request.config, request.file),
            f"switched to the site of {request.file or request.config}",
            response,
        )

    def _change_site(self, get_overrides: Callable[[], dict[str, Any]], outcome: str, response: Message) -> Message:
        try:
            overrides = get_overrides()
            self._open_site(self._selection.build_settings(self._node.settings, overrides))
        except Exception as error:
            response.message = describe_error(error)
            self._node.get_logger().warning(f"the site is unchanged: {response.message}")
            return response
        self._selection.overrides = overrides
        self._node.guard_callback("cannot record the site for a restart", self._selection.save_overrides)()
        self._publish_selection()
        self._node.get_logger().info(outcome)
        response.success = True
        response.message = outcome
        return response

    def _publish_selection(self) -> None:
        self._publisher.publish(String(data=json.dumps(self._selection.overrides)))


def _get_state_path(node: SuiteNode) -> Path | None:
    directory = os.environ.get(STATE_DIRECTORY_VARIABLE)
    return Path(directory, f"site{node.get_fully_qualified_name().replace('/', '.')}.json") if directory else None


def follow_site(node: SuiteNode, on_switch: Callable[[], None]) -> None:
    """Update the settings of `node` and call `on_switch` whenever the mapper has changed its site."""
    selection = SiteSelection(node.settings)

    def on_overrides(message: Message) -> None:
        if (overrides := json.loads(message.data)) != selection.overrides:
            node.replace_settings(selection.build_settings(node.settings, overrides))
            selection.overrides = overrides
            on_switch()

    node.create_guarded_subscription(String, SITE_TOPIC, on_overrides, qos.LATCHED)
