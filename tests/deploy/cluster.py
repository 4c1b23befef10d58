"""The Kubernetes manifests as facts, and as a compose file that the same runner can start."""

import re

from tests.deploy.files import COMPOSE, ROOT, manifests
from tests.support.compose_file import read_services

_MANIFESTS = manifests()


def of_kind(*kinds):
    return {it["metadata"]["name"]: it for it in _MANIFESTS if it["kind"] in kinds}


PODS = {name: it["spec"]["template"] for name, it in of_kind("Deployment", "Job").items()}


def container(name):
    [only] = PODS[name]["spec"]["containers"]
    return only


def settings(name):
    """A value from a secret is given as its reference."""
    maps = [it["configMapRef"]["name"] for it in container(name).get("envFrom", []) if "configMapRef" in it]
    shared = {key: value for it in maps for key, value in of_kind("ConfigMap")[it]["data"].items()}
    return shared | {it["name"]: it.get("value") or it["valueFrom"] for it in container(name)["env"]}


def secrets(name):
    volumes = PODS[name]["spec"]["volumes"]
    values = [it for it in settings(name).values() if isinstance(it, dict)]
    return {it["secret"]["secretName"] for it in volumes if "secret" in it} | {
        it["secretKeyRef"]["name"] for it in values
    }


def selected(selector):
    labels = selector.get("matchLabels", {}).items()
    return {name for name, pod in PODS.items() if labels <= pod["metadata"]["labels"].items()}


def may_call(caller, server, port):
    def allows(pod, direction, side, peer):
        return any(
            {"port": port} in rule["ports"]
            and any("podSelector" in it and peer in selected(it["podSelector"]) for it in rule[side])
            for policy in of_kind("NetworkPolicy").values()
            if pod in selected(policy["spec"]["podSelector"])
            for rule in policy["spec"].get(direction, [])
        )

    return allows(caller, "egress", "to", server) and allows(server, "ingress", "from", caller)


def probes(name):
    """Each as a command. The kubelet does not check a certificate."""

    def command(probe):
        if "exec" in probe:
            return probe["exec"]["command"]
        url = "{scheme}://127.0.0.1:{port}{path}".format(**probe["httpGet"]).lower()
        return ["python", "-c", f"import httpx; httpx.get('{url}', verify=False).raise_for_status()"]

    return {kind: command(probe) for kind, probe in container(name).items() if kind.endswith("Probe")}


def as_compose():
    """The pods, beside the compose file's Postgres and jobs, which do what the manual has an operator do."""
    build = {"context": str(ROOT), "dockerfile": "deploy/Dockerfile"}
    ours = {name: it.keys | {"networks": ["default"]} for name, it in read_services(COMPOSE).items()}
    done, healthy = {"condition": "service_completed_successfully"}, {"condition": "service_healthy"}
    servers = ("host", "console", "api", "bank")
    kept = [it for it in ours["secrets"]["volumes"] if "-tls" not in it]
    services = {name: _as_service(name) | {"build": build} for name in PODS} | {
        "postgres": ours["postgres"],
        "secrets": ours["secrets"]
        | {
            "build": build,
            "command": re.sub(
                r"(--tls \w+ )+", "--tls " + " --tls ".join(servers) + " ", ours["secrets"]["command"]
            ),
            "volumes": kept + [f"./volumes/{it}-tls:/keys/{it}-tls" for it in servers],
        },
        "role": ours["migrate"] | {"build": build},
        "setup": ours["setup"] | {"build": build, "depends_on": {"host": healthy}},
    }
    services["setup"]["environment"] = ours["setup"]["environment"] | {"FOUREYES_ADDRESS": "host:50051"}
    order = {"migrate": {"role": done}, "host": {"migrate": done}, "bank": {"secrets": done}}
    for name in PODS:
        services[name]["depends_on"] = order.get(name, {"setup": done})
    volumes = {it.split(":")[0] for each in services.values() for it in each["volumes"] if it[0] != "."}
    return {"services": services, "volumes": dict.fromkeys(volumes)}


def _as_service(name):
    pod, given = PODS[name]["spec"], settings(name)
    service = {
        "command": [
            re.sub(r"\$\((\w+)\)", lambda it: given[it[1]], word) for word in container(name)["command"]
        ],
        "environment": given,
        "read_only": container(name)["securityContext"]["readOnlyRootFilesystem"],
        "tmpfs": [],
        "volumes": [],
    }
    volumes = {it["name"]: it for it in pod["volumes"]}
    for mount in container(name)["volumeMounts"]:
        match volumes[mount["name"]]:
            case {"emptyDir": _}:
                service["tmpfs"].append(mount["mountPath"])
            case {"secret": {"secretName": secret}}:
                service["volumes"].append(f"{secret}:{mount['mountPath']}:ro")
            case {"persistentVolumeClaim": {"claimName": claim}} if claim in of_kind("PersistentVolumeClaim"):
                service["volumes"].append(f"{claim}:{mount['mountPath']}")
    if url := given.get("FOUREYES_DATABASE_URL"):
        role, volume = {
            "owner-database": ("foureyes", "database-key"),
            "host-database": ("foureyes_host", "host-database-key"),
        }[url["secretKeyRef"]["name"]]
        given["FOUREYES_DATABASE_URL"] = f"postgresql://{role}@postgres:5432/foureyes"
        given["PGPASSFILE"] = "/password/pgpass"
        service["volumes"].append(f"{volume}:/password:ro")
    if "readinessProbe" in probes(name):
        service["healthcheck"] = {"test": ["CMD", *probes(name)["readinessProbe"]]}
    return service
