"""The dashboard and alert policies of the stack's cluster, in Cloud Monitoring."""

import json
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.alert_recipients import alert_recipients
from greenflag.names import slug
from greenflag.settings.stack import Settings
from greenflag.stack.monitoring.alerts import alerts
from greenflag.stack.monitoring.dashboard import dashboard


@dataclass(frozen=True)
class MonitoringArgs:
    settings: Settings


class Monitoring(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: MonitoringArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Monitoring", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings = args.settings

        channels = [
            gcp.monitoring.NotificationChannel(
                f"{name}/{email}",
                display_name=f"greenflag {settings.name}: {email}",
                type="email",
                labels={"email_address": email},
                # Otherwise a policy that someone pointed at it by hand would block its removal.
                force_delete=True,
                opts=child,
            ).name
            for email in alert_recipients(settings, self)
        ]
        for alert in alerts(settings):
            gcp.monitoring.AlertPolicy(
                f"{name}/{slug(alert.title)}",
                display_name=f"greenflag {settings.name}: {alert.title}",
                severity=alert.severity,
                combiner="OR",
                conditions=[
                    {
                        "display_name": alert.title,
                        "condition_prometheus_query_language": {
                            "query": alert.query,
                            "duration": f"{alert.minutes * 60}s",
                            "evaluation_interval": "60s",
                            # No GPU or listener metric exists before its first sample.
                            "disable_metric_validation": True,
                        },
                    }
                ],
                documentation={
                    "content": alert.documentation(settings),
                    "mime_type": "text/markdown",
                },
                notification_channels=channels,
                opts=child,
            )
        board = gcp.monitoring.Dashboard(
            name, dashboard_json=json.dumps(dashboard(settings)), opts=child
        )

        self.dashboard_url = board.id.apply(
            lambda path: (
                "https://console.cloud.google.com/monitoring/dashboards/builder/"
                f"{path.rpartition('/')[2]}?project={settings.project}"
            )
        )
        self.register_outputs({"dashboardUrl": self.dashboard_url})
