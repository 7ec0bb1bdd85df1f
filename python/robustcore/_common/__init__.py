"""What every layer needs: argument checks, threads, progress, extras and safe writes."""
