"""Assets as members of a bundle. Each is named by its hash, so a delta holds only new bytes."""

from envbuild.build.assets.layout import asset_places, shared_places
from envbuild.build.install.environment import Environment
from envbuild.ship.bundle.members import Member, text_member
from envbuild.store.asset_downloads import plain_name


def asset_members(environment: Environment) -> dict[str, Member]:
    """By path in the installed environment. Equal files share one member."""
    lock, by_hash = environment.lock, dict[str, Member]()
    places = {at: file for asset in lock.assets for at, file in asset_places(asset).items()}
    members = {}
    for place, file in sorted({**places, **shared_places(lock)}.items()):
        if isinstance(file, bytes):
            content = text_member("", file)
        else:
            content = Member("", file.size, file.sha256, environment.paths[file.sha256])
        name = f"assets/{content.sha256[:16]}/{plain_name(place)}"
        member = Member(name, content.size, content.sha256, content.source)
        members[place] = by_hash.setdefault(content.sha256, member)
    return members
