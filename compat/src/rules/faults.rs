//! What goes wrong in the simulated cluster for a while.

use anyhow::Result;
use promgrid::model::{Labels, Matcher, Millis, STALE_MARKER, TimeRange, is_stale_marker};
use promgrid::promql::parse_selector;

/// Long enough for a `for` of 15 minutes over a window of five.
pub const DURING: TimeRange = TimeRange::new(Millis::minutes(3), Millis::minutes(26));

#[derive(Clone, Copy)]
enum Effect {
    Is(f64),
    /// So much more each second, which a counter keeps afterwards.
    Rises(f64),
    Vanishes,
}

const FAULTS: &[(&str, Effect)] = {
    use Effect::{Is, Rises, Vanishes};
    &[
        ("up{job=~'kubelet|kube-controller-manager|alertmanager-main'}", Is(0.0)),
        ("up{job='kube-scheduler'}", Vanishes),
        ("{__name__=~'.*_last_reload_successful|prometheus_operator_ready'}", Is(0.0)),
        ("prometheus_notifications_alertmanagers_discovered", Is(0.0)),
        ("alertmanager_cluster_failed_peers", Is(1.0)),
        ("alertmanager_notifications_failed_total", Rises(0.01)),
        ("kube_state_metrics_list_total{result='error'}", Rises(0.1)),
        ("kube_pod_container_status_waiting_reason{reason='CrashLoopBackOff'}", Is(1.0)),
        ("kube_pod_status_phase{phase='Pending'}", Is(1.0)),
        ("{__name__=~'kube_(deployment|statefulset)_metadata_generation'}", Is(99.0)),
        ("kube_deployment_status_replicas_available", Is(0.0)),
        ("kube_deployment_status_condition{status='false'}", Is(1.0)),
        ("{__name__=~'kube_job_failed|kube_daemonset_status_number_misscheduled'}", Is(1.0)),
        ("kube_poddisruptionbudget_status_current_healthy", Is(0.0)),
        ("kube_resourcequota{type='used', resource='limits.cpu'}", Is(13.0)),
        ("kube_persistentvolume_status_phase{phase='Failed'}", Is(1.0)),
        ("kube_node_status_condition{condition='Ready', status='true'}", Is(0.0)),
        ("kube_node_status_condition{condition='DiskPressure', status='true'}", Is(1.0)),
        ("kubelet_volume_stats_available_bytes", Is(1e9)),
        ("kubelet_server_expiration_renew_errors", Rises(0.1)),
        ("kubelet_certificate_manager_client_ttl_seconds", Is(4000.0)),
        ("container_cpu_cfs_throttled_periods_total", Rises(3.0)),
        ("apiserver_request_total{code='500', verb='GET'}", Rises(5.0)),
        ("rest_client_requests_total{code='500', job='kubelet'}", Rises(0.5)),
        ("node_load1", Is(70.0)),
        ("node_memory_MemAvailable_bytes", Is(1e9)),
        ("node_vmstat_pgmajfault", Rises(900.0)),
        ("node_bonding_active", Is(1.0)),
        ("node_timex_offset_seconds", Is(0.3)),
        ("node_systemd_unit_state{state='failed'}", Is(1.0)),
        ("node_systemd_service_restart_total", Rises(0.05)),
        ("{__name__=~'prometheus_(rule|target|sd_kubernetes)_.*_total'}", Rises(0.1)),
        ("prometheus_remote_storage_shards_desired", Is(80.0)),
        ("prometheus_operator_reconcile_errors_total", Rises(0.1)),
    ]
};

pub struct Faults(Vec<(Vec<Matcher>, Effect)>);

impl Faults {
    pub fn new() -> Result<Self> {
        let read = |&(selector, effect)| Ok((parse_selector(selector)?, effect));
        Ok(Self(FAULTS.iter().map(read).collect::<Result<_>>()?))
    }

    pub fn apply(&self, labels: &Labels, time: Millis, value: f64) -> f64 {
        let hits = |matcher: &Matcher| matcher.matches(labels.get(matcher.name()));
        let found = self.0.iter().find(|(selector, _)| selector.iter().all(hits));
        match found.map(|(_, effect)| *effect).filter(|_| !is_stale_marker(value)) {
            Some(Effect::Is(level)) if DURING.contains(time) => level,
            Some(Effect::Vanishes) if DURING.contains(time) => STALE_MARKER,
            Some(Effect::Rises(rate)) => {
                value + rate * (time.clamp(DURING.first, DURING.last) - DURING.first).as_seconds()
            }
            _ => value,
        }
    }
}
