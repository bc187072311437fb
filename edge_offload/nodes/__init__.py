"""Thin rclpy shells: the only code that imports rclpy."""
