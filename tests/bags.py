"""Small bags whose pictures are known: frame i is flat grey of level 10 i."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

IMAGE = "sensor_msgs/msg/Image"


def write_bag(path, topics=None, frames=range(5), storage="MCAP", compress=None, ros1=False):
    """`topics` maps a name to an encoding; the encoding `other` is a message of an unknown type."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("int32 value", "mine/msg/Thing"))
    types, serialize = store.types, store.serialize_ros1 if ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin[storage]
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    )
    if compress:
        writer.set_compression(rosbag2.CompressionMode[compress], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, encoding in (topics or {"/camera": "mono8"}).items():
            kind = "mine/msg/Thing" if encoding == "other" else IMAGE
            connection = writer.add_connection(topic, kind, typestore=store)
            for place, index in enumerate(frames):
                stamp = types["builtin_interfaces/msg/Time"](index + 1, 7)
                header = types["std_msgs/msg/Header"](*[index] * ros1, stamp, "eye")
                step = 64 if encoding == "mono8" else 128
                data = np.full(48 * step, 10 * index % 256, np.uint8)
                fields = (
                    [index] if encoding == "other" else [header, 48, 64, encoding, 0, step, data]
                )
                writer.write(
                    connection,
                    (frames[0] + place + 1) * 10**8,
                    serialize(types[kind](*fields), kind),
                )
    return path
