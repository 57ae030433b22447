format: 1
modules: [cv2]
apt: [libgl1, libglib2.0-0]
proof: imported
proven_with: [2.1]
