"""A Dockerfile's steps, done in a folder that stands for the image's root, with no container engine.

This Python stands for the base image's. Users are not made: a folder that `install -o` or `chown` names is
only noted as owned. An instruction that is not known here fails the build.
"""

import os
import re
import shlex
import shutil
import subprocess
import venv
from pathlib import PurePosixPath

_OF_THE_BASE = ("bin", "dev", "etc", "proc", "usr")
_PATH = re.compile(r"""(?<![^\s='":])/(?!/)([\w.-]+)""")
_FOR_PIP = ("PIP_", "SSL_CERT_", "REQUESTS_CA_", "HOME", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_STAND_INS = """
useradd() { :; }; groupadd() { :; }
chown() { for word; do case $word in /*) echo "$word" >> "$OWNED";; esac; done; }
install() {
    for word; do case $word in /*) mkdir -p "$word";; esac; done
    case " $* " in *" -o "*) chown "$@";; esac
}
"""


class DeploymentFault(AssertionError):
    """What would have gone wrong under a container engine too."""


def rooted(text, root):
    """The text, with its absolute paths moved under `root`."""
    return _PATH.sub(lambda it: it[0] if it[1] in _OF_THE_BASE else f"{root}{it[0]}", text)


def instructions(dockerfile):
    lines = [line for line in dockerfile.read_text().splitlines() if not line.lstrip().startswith("#")]
    joined = "\n".join(lines).replace("\\\n", " ")
    return [tuple(line.split(None, 1)) for line in joined.splitlines() if line.strip()]


def context_files(context):
    """What `.dockerignore` lets through. The last pattern that matches a file or its folder decides."""
    rules, ignore = [], context / ".dockerignore"
    for line in ignore.read_text().splitlines() if ignore.exists() else []:
        if line.strip() and not line.startswith("#"):
            pattern = re.escape(line.lstrip("!").strip("/ ")).replace(r"\*\*/", "(.+/)?")
            rules.append((re.compile(pattern.replace(r"\*", "[^/]*") + "(/.*)?"), line.startswith("!")))
    for folder, _, files in os.walk(context):
        for name in files:
            path = os.path.relpath(f"{folder}/{name}", context)
            if next((kept for rule, kept in reversed(rules) if rule.fullmatch(path)), True):
                yield PurePosixPath(path)


class Image:
    """One stage. `env` and `workdir` are as the Dockerfile spells them."""

    def __init__(self, root, with_pip):
        self.root, self.workdir, self.user = root, PurePosixPath("/"), "root"
        self._owned = root.with_suffix(".owned")
        self._python = root.with_suffix(".python")
        root.mkdir(parents=True)
        self._owned.touch()
        venv.create(self._python, symlinks=True, with_pip=with_pip)
        self.env = {"PATH": "/usr/bin:/bin"}

    @classmethod
    def build(cls, dockerfile, context, folder, arguments=None, bases=None):
        """`bases` has the images that a FROM may name, by tag."""
        steps, stages, image = instructions(dockerfile), {}, None
        files, variables = list(context_files(context)), {}
        uses_base_pip = "pip " in str(steps) and "-m venv" not in str(steps)
        for number, (verb, rest) in enumerate(steps):
            known = variables | (image.env if image else {})
            text = re.sub(r"\$\{?(\w+)\}?", lambda it, known=known: known.get(it[1], ""), rest)
            words = shlex.split(text)
            match verb:
                case "ARG":
                    name, _, default = words[0].partition("=")
                    variables[name] = (arguments or {}).get(name, default)
                case "FROM" if words[0].startswith("python:"):
                    image = stages[words[-1]] = cls(folder / f"stage-{number}", uses_base_pip)
                case "FROM" if words[0] in (bases or {}):
                    image = stages[words[-1]] = bases[words[0]]._extended(folder / f"stage-{number}")
                case "ENV":
                    image.env |= dict(word.split("=", 1) for word in words)
                case "WORKDIR":
                    image.workdir /= words[0]
                    image.path(".").mkdir(parents=True, exist_ok=True)
                case "USER":
                    image.user = words[0]
                case "COPY":
                    image._copy(words, context, files, stages)
                case "RUN":
                    image._run(rest, variables)
                case "CMD" | "EXPOSE" | "LABEL":
                    pass
                case _:
                    raise DeploymentFault(f"This cannot be done without an engine: {verb} {rest}")
        return image

    def path(self, inside):
        return self.root / (self.workdir / inside).relative_to("/")

    def environment(self, root):
        env = {name: rooted(value, root) for name, value in self.env.items()}
        return env | {"PATH": env["PATH"].replace("/usr/bin:", f"{self._python}/bin:/usr/bin:")}

    def is_owned(self, inside):
        """Whether a new volume that is mounted there can be written to."""
        return self.user == "root" or str(self.path(inside)) in self._owned.read_text().split()

    def _extended(self, root):
        image = Image(root, with_pip=False)
        image.env, image.workdir, image.user = dict(self.env), self.workdir, self.user
        shutil.copytree(self.root, root, symlinks=True, dirs_exist_ok=True)
        image._owned.write_text(self._owned.read_text().replace(str(self.root), str(root)))
        return image

    def _copy(self, words, context, files, stages):
        options = dict(word[2:].split("=") for word in words if word.startswith("--"))
        *sources, target = (word for word in words if not word.startswith("--"))
        for source in sources:
            if "from" in options:
                if not (origin := stages[options["from"]].path(source)).exists():
                    raise DeploymentFault(f"COPY: the stage {options['from']} has no {source}.")
                # A link, since a virtual environment's scripts name the place where it was made.
                link = self.path(target + origin.name * (target.endswith("/") and origin.is_file()))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(origin)
                continue
            chosen = [it for it in files if it.is_relative_to(source) or ("*" in source and it.match(source))]
            if not chosen:
                raise DeploymentFault(f"COPY: the context has no {source}, or .dockerignore leaves it out.")
            for file in chosen:
                if (context / source).is_dir():
                    copy = self.path(target) / file.relative_to(source)
                else:
                    copy = self.path(target) / (file.name if target.endswith(("/", ".")) else "")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(context / file, copy)

    def _run(self, script, variables):
        env = {name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_PIP)}
        env |= variables | self.environment(self.root)
        env |= {"OWNED": str(self._owned), "PIP_REQUIRE_VIRTUALENV": "1", "PIP_COMPILE": "false"}
        command = ["/bin/sh", "-c", _STAND_INS + rooted(script, self.root)]
        done = subprocess.run(command, cwd=self.path("."), env=env, capture_output=True, text=True)
        if done.returncode:
            raise DeploymentFault(f"RUN {script}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
