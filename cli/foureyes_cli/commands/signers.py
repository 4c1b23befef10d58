"""foureyes signers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes_cli.client_command import CommonOptions, Invocation, Json, client_command
from foureyes_cli.inputs.note_files import read_note
from foureyes_cli.output import terminal
from foureyes_cli.output.changes import print_pending
from foureyes_cli.output.json_output import print_json
from foureyes_cli.usage import WrongUsage

if TYPE_CHECKING:
    from foureyes.client.signers import Signer
    from foureyes.signing.keys import PublicKey

group = typer.Typer(help="Enrol, list and revoke the keys with which people sign their decisions.")

_PUBLIC = "A .pub file, or a public key's text."
_OwnKey = Annotated[
    str, typer.Argument(metavar="[PUBLIC_KEY]", help=f"{_PUBLIC} Default: that of your signing key.")
]
_OwnFile = Annotated[
    Path | None, typer.Option("--signing-key", metavar="FILE", help="Default: FOUREYES_SIGNING_KEY.")
]


def _given(key: str) -> "PublicKey":
    from foureyes.signing.keys import public_key

    is_text = key.startswith(("ssh-", "ecdsa-", "sk-", "passkey", "-----")) and " " in key
    return public_key(key if is_text else read_note(Path(key)) or "")


def _own(key: str, options: CommonOptions) -> "PublicKey":
    from foureyes.signing.private_keys import SigningKey

    if key:
        return _given(key)
    if (file := options.key_file()) is None:
        raise WrongUsage("Give a public key, or pass --signing-key. `ssh-keygen -t ed25519` makes a key.")
    return _given(SigningKey.load(file).public)


@group.command("list")
@client_command
async def list_signers(cli: Invocation) -> None:
    """List people's signing keys: everyone's for an administrator or an auditor, and otherwise your own."""
    signers = await cli.client.list_signers()
    (print_json if cli.json else _print_table)(signers)


@group.command()
@client_command
async def enrol(
    cli: Invocation,
    key: _OwnKey = "",
    principal: Annotated[
        str,
        typer.Option(
            metavar="P",
            help="Whose it is, if not yours. With no key, it brings their roles and groups up to date.",
        ),
    ] = "",
) -> None:
    """Propose a person's key to two administrators, who compare its fingerprint with that person."""
    public = None if principal and not key else _own(key, cli.options)
    change = await cli.client.enrol(public.text if public else "", principal=principal)
    if cli.json:
        return print_json({"fingerprint": public and public.fingerprint, "change": change})
    if public:
        terminal.line("The key's fingerprint is ", (public.fingerprint, "bold"), ".")
    if change is None:
        return terminal.line(terminal.nothing_changed("It is enrolled so already."))
    if public:
        terminal.line("Whoever agrees must first compare that with its holder, by phone or face to face.")
    return print_pending(cli, "The enrolment", change, needs="administrators")


@group.command()
@client_command
async def add(
    cli: Invocation, key: Annotated[str, typer.Argument(metavar="PUBLIC_KEY", help=_PUBLIC)]
) -> None:
    """Give yourself a second device. A key that you have enrolled signs for it."""
    public = _given(key)
    if cli.options.key_file() is None:
        raise WrongUsage("A key that you have enrolled must sign for the new one. Pass it as --signing-key.")
    _print_signer(cli, await cli.client.add_signing_key(public.text), f"{public.fingerprint} is added")


@group.command()
@client_command
async def revoke(cli: Invocation, fingerprint: Annotated[str, typer.Argument(metavar="FINGERPRINT")]) -> None:
    """Revoke your own key or, as an administrator, anyone's. What it has signed stands."""
    _print_signer(cli, await cli.client.revoke_signing_key(fingerprint), f"{fingerprint} is revoked")


@group.command()
def fingerprint(key: _OwnKey = "", signing_key: _OwnFile = None, json: Json = False) -> None:
    """Print a key's fingerprint, to read out to those who enrol it. Needs no host."""
    public = _own(key, CommonOptions(signing_key=signing_key))
    if json:
        print_json({"fingerprint": public.fingerprint, "public": public.text})
    else:
        terminal.line(public.fingerprint)


@group.command("trust-line")
def trust_line(
    tenant: Annotated[str, typer.Argument(metavar="TENANT")],
    principal: Annotated[str, typer.Argument(metavar="PRINCIPAL", help="As `foureyes whoami` gives it.")],
    key: _OwnKey = "",
    signing_key: _OwnFile = None,
) -> None:
    """Print an administrator's line for the trust file, from their own key. It asks no host."""
    for word in (tenant, principal):
        if not word.isprintable() or word.split() != [word] or word.startswith("#"):
            raise WrongUsage("A tenant and a principal are each one word.")
    print(tenant, principal, _own(key, CommonOptions(signing_key=signing_key)).text)


def _print_signer(cli: Invocation, signer: "Signer", news: str) -> None:
    if cli.json:
        return print_json(signer)
    terminal.line(f"The key {news}.")
    return _print_table([signer])


def _print_table(signers: Sequence["Signer"]) -> None:
    terminal.table(
        ["FINGERPRINT", "PRINCIPAL", "KIND", "ROLES", "GROUPS", "ADDED", "REVOKED"],
        (
            [
                key.fingerprint,
                it.principal,
                key.public.partition(" ")[0],
                ",".join(it.roles),
                ",".join(it.groups),
                terminal.when(key.added_at),
                terminal.when(key.revoked_at),
            ]
            for it in signers
            for key in it.keys
        ),
        empty="No signing key is enrolled. `foureyes signers enrol` proposes one.",
    )
