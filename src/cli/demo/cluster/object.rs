//! The things in a cluster that have series: how many there are, their names, and their lives.

use super::Cluster;
use crate::model::Millis;

const NAMESPACES: [&str; 16] = [
    "checkout",
    "search",
    "payments",
    "catalog",
    "identity",
    "ingress",
    "kube-system",
    "analytics",
    "billing",
    "media",
    "messaging",
    "monitoring",
    "risk",
    "shipping",
    "staging",
    "support",
];
const ROLES: [&str; 12] = [
    "api",
    "worker",
    "gateway",
    "cache",
    "indexer",
    "scheduler",
    "store",
    "frontend",
    "consumer",
    "exporter",
    "router",
    "sync",
];
const CONTAINERS: [&str; 3] = ["app", "istio-proxy", "config-reloader"];

const PODS_PER_WORKLOAD: usize = 6;
const WORKLOADS_PER_NAMESPACE: usize = 8;
/// Two thirds of the pods belong to deployments, so that some 8% of all are replaced in an hour.
const DEPLOYED_POD_HOURS: f64 = 9.0;
const OTHER_POD_HOURS: f64 = 72.0;
/// What is there from the start has been running for up to ten days.
const LONGEST_UPTIME: Millis = Millis::days(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Cluster,
    ControlPlane,
    Node,
    Namespace,
    Workload(Controller),
    /// Of one kind of controller, or of any.
    Pod(Option<Controller>),
    Container,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Controller {
    Deployment,
    StatefulSet,
    DaemonSet,
}

/// A place in the cluster. That of a pod or container is filled by one generation after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Cluster,
    Node(usize),
    Namespace(usize),
    Workload(usize),
    Pod(usize),
    Container { pod: usize, index: usize },
}

/// The values of the catalog's `$names`.
pub type Variables = Vec<(&'static str, String)>;

impl Object {
    fn pod(self) -> Option<usize> {
        if let Self::Pod(pod) | Self::Container { pod, .. } = self { Some(pod) } else { None }
    }
}

fn controller(workload: usize) -> Controller {
    match workload % 6 {
        1 => Controller::StatefulSet,
        4 => Controller::DaemonSet,
        _ => Controller::Deployment,
    }
}

impl Cluster {
    pub(super) fn objects(&self, kind: Kind) -> Vec<Object> {
        let (nodes, pods) = (0..self.nodes, 0..self.pods);
        match kind {
            Kind::Cluster => vec![Object::Cluster],
            Kind::ControlPlane => {
                nodes.take(3.min(1 + self.nodes / 16)).map(Object::Node).collect()
            }
            Kind::Node => nodes.map(Object::Node).collect(),
            Kind::Namespace => (0..self.namespaces()).map(Object::Namespace).collect(),
            Kind::Workload(wanted) => (0..self.workloads())
                .filter(|&workload| controller(workload) == wanted)
                .map(Object::Workload)
                .collect(),
            Kind::Pod(wanted) => pods
                .filter(|&pod| wanted.is_none_or(|it| it == controller(self.workload_of(pod))))
                .map(Object::Pod)
                .collect(),
            Kind::Container => pods
                .flat_map(|pod| {
                    let count = [1, 2, 1, 1, 3][self.workload_of(pod) % 5];
                    (0..count).map(move |index| Object::Container { pod, index })
                })
                .collect(),
        }
    }

    /// How long this generation lives, or nothing if it is never replaced.
    pub(super) fn life(&self, object: Object, generation: usize) -> Option<Millis> {
        let pod = object.pod()?;
        let is_deployed = controller(self.workload_of(pod)) == Controller::Deployment;
        let mean = if is_deployed { DEPLOYED_POD_HOURS } else { OTHER_POD_HOURS };
        let hours = -mean * self.share(("life", pod, generation)).ln();
        Some(Millis::minutes(2) + Millis((hours * 3.6e6) as i64))
    }

    /// How long the first generation has run when the cluster starts.
    pub(super) fn uptime(&self, object: Object) -> Millis {
        let owner = object.pod().map_or(object, Object::Pod);
        Millis((self.share(("uptime", owner)) * LONGEST_UPTIME.0 as f64) as i64)
    }

    /// Objects of one family, such as the pods of a workload, are about equally large and busy.
    pub(super) fn family(&self, object: Object) -> Object {
        object.pod().map_or(object, |pod| Object::Workload(self.workload_of(pod)))
    }

    pub(super) fn variables(&self, object: Object, generation: usize) -> Variables {
        let mut variables = Variables::new();
        match object {
            Object::Cluster => {}
            Object::Node(node) => self.name_node(node, &mut variables),
            Object::Namespace(index) => variables.push(("namespace", namespace(index))),
            Object::Workload(workload) => drop(self.name_workload(workload, &mut variables)),
            Object::Pod(pod) => self.name_pod(pod, generation, &mut variables),
            Object::Container { pod, index } => {
                self.name_pod(pod, generation, &mut variables);
                let image = ("image", self.workload_of(pod), index);
                variables.extend([
                    ("container", CONTAINERS[index].into()),
                    ("container_id", self.hex((object, generation), 64)),
                    ("digest", self.hex(image, 64)),
                    ("tag", format!("v1.{}.{}", self.draw(image) % 40, index)),
                ]);
            }
        }
        variables
    }

    fn workloads(&self) -> usize {
        self.pods.div_ceil(PODS_PER_WORKLOAD)
    }

    fn namespaces(&self) -> usize {
        self.workloads().div_ceil(WORKLOADS_PER_NAMESPACE).max(2).min(self.workloads())
    }

    /// Each has a pod, and the first ones have many.
    fn workload_of(&self, pod: usize) -> usize {
        let skewed = self.share(("workload", pod)).powi(2) * self.workloads() as f64;
        if pod < self.workloads() { pod } else { skewed as usize }
    }

    fn name_node(&self, node: usize, variables: &mut Variables) {
        let (high, low) = (node / 200, 10 + node % 200);
        variables.extend([
            ("node", format!("ip-10-0-{high}-{low}.eu-west-1.compute.internal")),
            ("node_ip", format!("10.0.{high}.{low}")),
            ("node_suffix", self.hex(("node", node), 5)),
        ]);
    }

    fn name_workload(&self, workload: usize, variables: &mut Variables) -> String {
        let (index, turn) = (workload % self.namespaces(), workload / self.namespaces());
        let name = format!("{}-{}", namespace(index), ROLES[turn % ROLES.len()]);
        variables.extend([
            ("namespace", namespace(index)),
            ("workload", name.clone()),
            ("app", name.replace('-', "_")),
            ("replicaset", format!("{name}-{}", self.hex(("template", workload), 10))),
        ]);
        name
    }

    fn name_pod(&self, pod: usize, generation: usize, variables: &mut Variables) {
        let (workload, instance) = (self.workload_of(pod), (pod, generation));
        let (name, controller) = (self.name_workload(workload, variables), controller(workload));
        let (owner_kind, owner) = match controller {
            Controller::Deployment => {
                ("ReplicaSet", format!("{name}-{}", self.hex(("template", workload), 10)))
            }
            Controller::StatefulSet => ("StatefulSet", name),
            Controller::DaemonSet => ("DaemonSet", name),
        };
        // A stateful set's pod keeps its name, and a deployment's moves to another node.
        let suffix = match controller {
            Controller::StatefulSet => pod.to_string(),
            _ => self.hex(("pod", instance), 7),
        };
        let moves = controller == Controller::Deployment && generation > 0;
        let node = if moves { self.draw(("node", instance)) as usize } else { pod };
        self.name_node(node % self.nodes, variables);
        let (id, address) = (self.hex(("uid", instance), 32), self.draw(("address", instance)));
        let uid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]];
        let [first, second, third, ..] = address.to_le_bytes();
        variables.extend([
            ("pod", format!("{owner}-{suffix}")),
            ("pod_ip", format!("100.{}.{second}.{third}", 64 + first % 64)),
            ("uid", uid.join("-")),
            ("cgroup", format!("kubepods-burstable-pod{}.slice", uid.join("_"))),
            ("sandbox", self.hex(("sandbox", instance), 64)),
            ("owner_kind", owner_kind.into()),
            ("owner", owner),
            ("workload_type", format!("{controller:?}").to_lowercase()),
        ]);
    }

    fn hex(&self, key: impl std::hash::Hash + Copy, digits: usize) -> String {
        let words = (0..digits.div_ceil(16)).map(|word| format!("{:016x}", self.draw((key, word))));
        String::from_iter(words)[..digits].into()
    }
}

fn namespace(index: usize) -> String {
    let (name, round) = (NAMESPACES[index % NAMESPACES.len()], index / NAMESPACES.len());
    if round == 0 { name.into() } else { format!("{name}-{}", round + 1) }
}
