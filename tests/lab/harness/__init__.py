"""What every scenario uses: commands, the cache, the kflow driver, and holding a failed lab."""
