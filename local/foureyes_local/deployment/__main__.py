"""Each job imports its own module, since a health check runs every few seconds and should load no host."""

import argparse
import asyncio
import sys
from pathlib import Path

from foureyes.errors import FoureyesError
from foureyes.text.escaping import escape


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m foureyes_local.deployment")
    jobs = parser.add_subparsers(dest="job", required=True)

    job = jobs.add_parser("make-secrets", help="Make the passwords and certificates that do not exist yet.")
    job.add_argument("keys", type=Path, help="It gets a folder for each secret.")
    job.add_argument(
        "--tls",
        action="append",
        required=True,
        metavar="NAME[,NAME]",
        help="A server's DNS names. Its key and certificate go in KEYS/NAME-tls, by the first name.",
    )
    job.add_argument("--token", action="append", default=[], metavar="NAME", help="Make KEYS/NAME/token.")

    job = jobs.add_parser("set-up-database", help="Make the hosts' database role, and migrate.")
    job.add_argument("role")
    job.add_argument("password_file", type=Path)

    job = jobs.add_parser("set-up", help="Make two administrators and the workers' keys, and publish an app.")
    job.add_argument("keys", type=Path, help="It gets the folder `admin`, and one for each role.")
    job.add_argument("app")
    job.add_argument("--tenant", action="append", required=True)
    job.add_argument("--notifier", action="store_true", help="Make the notifier's key too.")

    job = jobs.add_parser("check-host", help="Exit 0 if the host is ready for calls.")
    job.add_argument("address", metavar="HOST:PORT")
    job.add_argument("--liveness", action="store_true", help="Ask only whether the process answers.")
    return parser


def _run(given: argparse.Namespace) -> None:
    match given.job:
        case "make-secrets":
            from foureyes_local.deployment.first_secrets import make_secrets

            make_secrets(given.keys, [names.split(",") for names in given.tls], given.token)
        case "set-up-database":
            from foureyes_local.deployment.database import set_up_database

            asyncio.run(set_up_database(given.role, given.password_file))
        case "set-up":
            from foureyes_local.deployment.first_keys import set_up

            asyncio.run(set_up(given.keys, given.app, given.tenant, notifier=given.notifier))
        case "check-host":
            from foureyes_local.deployment.health import check_host

            asyncio.run(check_host(given.address, "liveness" if given.liveness else ""))


def main(arguments: list[str] | None = None) -> None:
    try:
        _run(_parser().parse_args(arguments))
    except FoureyesError as error:
        sys.exit(escape(str(error)))
    except OSError as error:
        cause = f"{error.filename} cannot be used: {error.strerror}."
        sys.exit(escape(f"{cause} In a container, it must be on a volume that this user owns."))


if __name__ == "__main__":
    main()
