proto_sources += files(
  'congestion.c',
  'connection.c',
  'crc32c.c',
  'greeting.c',
  'outbox.c',
  'packet.c',
  'receiver.c',
  'sender.c',
)
