"""The CrossGuard pack. It reads plain provider resources, so it guards any Pulumi program."""
